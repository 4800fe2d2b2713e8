"""The adapter for HIP sources, which compiles only their device code."""

from pathlib import Path
from typing import Any

from krepro.worker.adapters import Emitted
from krepro.worker.adapters.clang import ClangAdapter

_DEVICE_ONLY = (
    "--offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib -fuse-cuid=none -O3"
)


class HipAdapter(ClangAdapter):
    """Preprocesses a source, compiles it to assembly, and assembles and links the result."""

    def emit(self, macros: Any) -> Emitted:
        flags = [f"--offload-arch={self._target}", *_DEVICE_ONLY.split()]
        text = self.preprocess(["-x", "hip", *flags], macros).read_text(errors="surrogateescape")
        folder = self._tools.private_folder()
        (folder / "kernel.hip").write_text(text, errors="surrogateescape")

        def compile_to_text(*extra_flags: str) -> Path:
            options = [*flags, "-nostdinc", *self._options, *extra_flags]
            options.append("-Wno-unused-command-line-argument")
            self._tools.run(
                "clang", "-x", "hip", *options, "-S", "kernel.hip", "-o", "kernel.s", cwd=folder
            )
            return folder / "kernel.s"

        def generate() -> bytes:
            versions = [flag for flag in self._options if flag.startswith("-mcode-object-version")]
            return self._tools.compile_and_link(compile_to_text(), self._target, versions)

        return Emitted(
            key={"source": text, "options": self._options},
            generate=generate,
            isa_listing=lambda: compile_to_text().read_text(errors="replace"),
            ir_listing=lambda: compile_to_text("-emit-llvm").read_text(errors="replace"),
        )
