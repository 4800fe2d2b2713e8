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

_INCLUDE = re.compile(r'\s*\.include\s+"([^"]+)"', re.IGNORECASE)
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
        number = 1
        yield f'# 1 "{name}"\n'
        for line in file.read_text(errors="surrogateescape").split("\n"):
            number += 1
            if marker := _LINE_MARKER.match(line):  # The preprocessor has written it.
                number, name = int(marker[1]), marker[2]
            included = self._find_included(line)
            if included is None or included in ancestors:
                yield f"{line}\n"
            else:
                yield from self._inline(included, str(included), (*ancestors, included))
                yield f'# {number} "{name}"\n'

    def _find_included(self, line: str) -> Path | None:
        """Return the file that a line includes, or None."""
        include = _INCLUDE.match(line)
        paths = (
            [Path(folder, include[1]) for folder in (".", *self._include_folders)]
            if include
            else []
        )
        return next(filter(Path.is_file, paths), None)
