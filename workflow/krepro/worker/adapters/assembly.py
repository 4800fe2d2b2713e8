"""The adapter for assembly sources.

A row's fields become assembler symbols in a `.s` file, and preprocessor macros in a `.S` file.
"""

from pathlib import Path
from typing import Any

from krepro.common.input_tree import input_digest
from krepro.worker.adapters import Emitted
from krepro.worker.adapters.clang import ClangAdapter
from krepro.worker.errors import RefusedError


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
