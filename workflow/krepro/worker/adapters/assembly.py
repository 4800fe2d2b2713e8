"""The adapter for assembly sources.

A row's fields become assembler symbols in a `.s` file, and preprocessor macros in a `.S` file.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krepro.common.input_tree import input_digest
from krepro.worker.adapters import Emitted
from krepro.worker.adapters.clang import ClangAdapter
from krepro.worker.errors import RefusedError

_LABELS = r"\s*(?:[\w.$]+:\s*)*"
_INCLUDE = re.compile(rf'{_LABELS}(\.include\s+"([^"]+)")', re.IGNORECASE)
_BODY_START = re.compile(rf"{_LABELS}\.(macro|rept?|irpc?)\b", re.IGNORECASE)
_BODY_END = re.compile(r"\s*\.(endm|endmacro|endr)\b", re.IGNORECASE)
# A string or a comment to the end of its line can hold a `/*` that starts nothing.
_STRING_OR_COMMENT = re.compile(
    r'"(?:[^"\\\n]|\\.)*"|(?://|;|^[ \t]*#)[^\n]*|(/\*.*?\*/)', re.DOTALL | re.MULTILINE
)
_LINE_MARKER = re.compile(r'# (\d+) "(.*)"')


class AssemblyAdapter(ClangAdapter):
    """Assembles and links a source."""

    def check_field(self, key: str, value: object) -> None:
        super().check_field(key, value)
        if not (self._source.endswith(".S") or isinstance(value, int | None)):
            raise RefusedError(
                f"{key} is {value!r}, but an assembler symbol is an integer; "
                "use one, or end the source's name in `.S` to make it a macro"
            )

    def emit(self, macros: Any) -> Emitted:
        source = Path(self._source)
        options = ["-x", "assembler", *self._options]
        if source.suffix == ".S":
            target_flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={self._target}", "-nogpulib"]
            source = self.preprocess(target_flags, macros)
        else:
            for name, value in macros.items():
                if type(value) is int:
                    options.append(f"-Wa,-defsym,{name}={value}")
        if self._with_line_tables:
            source = self._with_includes_inlined(source)
        key = {"source": input_digest(source.read_bytes()), "options": options}
        flags = [*options, *(f"-I{folder}" for folder in self._include_folders)]

        def generate() -> bytes:
            return self._tools.compile_and_link(source, self._target, flags)

        def listing() -> str:
            """Return the source with its macros and includes expanded."""
            output = self._tools.private_folder() / "listing.s"
            as_text = ["-Xclangas", "-filetype", "-Xclangas", "asm"]
            self._tools.run_for(self._target, *flags, *as_text, "-c", source, "-o", output)
            return output.read_text(errors="replace")

        return Emitted(key, generate, isa_listing=listing)

    def _with_includes_inlined(self, source: Path) -> Path:
        """Return a copy of a source that has its `.include` files in it, between line markers.

        LLVM's assembler would give an included line's number together with the main file's name.
        """
        output = self._tools.private_folder() / "inlined.s"
        text = "".join(self._inline(source, str(source), ()))
        output.write_text(text, errors="surrogateescape")
        return output

    def _inline(self, file: Path, name: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
        text = file.read_text(errors="surrogateescape")
        number = 0
        depth = 0  # in the bodies of macros and repetitions, which get the line that uses them
        yield f'# 1 "{name}"\n'
        for line, code in zip(text.split("\n"), _blank_comments(text).split("\n"), strict=True):
            number += 1
            if marker := _LINE_MARKER.match(code):  # The preprocessor has written it.
                number, name = int(marker[1]) - 1, marker[2]
            depth += bool(_BODY_START.match(code)) - bool(depth and _BODY_END.match(code))
            include = None if depth else _INCLUDE.match(code)
            included = self._find_included(include[2]) if include else None
            if include is None or included is None or included in ancestors:
                yield f"{line}\n"
            else:
                yield f"{line[: include.start(1)]}\n"
                yield from self._inline(included, str(included), (*ancestors, included))
                yield f'# {number} "{name}"\n{line[include.end(1) :]}\n'

    def _find_included(self, name: str) -> Path | None:
        """Return the file that an `.include` names, or None."""
        paths = [Path(folder, name) for folder in (".", *self._include_folders)]
        return next(filter(Path.is_file, paths), None)


def _blank_comments(text: str) -> str:
    """Return a source with spaces in place of its `/* */` comments, so that nothing moves."""
    return _STRING_OR_COMMENT.sub(
        lambda match: re.sub(".", " ", match[0]) if match[1] else match[0], text
    )
