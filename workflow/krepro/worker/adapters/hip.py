"""The adapter for HIP sources, which compiles only their device code."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from krepro.common import Json
from krepro.common.requests import RequestGroup, Row
from krepro.worker.adapters import Accepted, Emitted, hip_kernels
from krepro.worker.adapters.clang import ClangAdapter
from krepro.worker.adapters.slots import fill_slots, slots_in
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.isolation import run_compiler

_DEVICE_ONLY = "--offload-device-only --no-gpu-bundle-output -nogpuinc -fuse-cuid=none -O3".split()
# The folders of headers in the SDK, in the order in which hipcc searches their counterparts.
_SDK_FOLDERS = ("rocm", "clang/cuda_wrappers", "c++", "c++/backward", "clang", "libc")
_UNOPTIMISED = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
# These match in a list that has a line for each word of `options`. `-Wp,` may hold an include.
_FORWARDER = r"(-X(clang|preprocessor|arch_[\w-]+)\n|-Xclang=)?"
_INCLUDE_OPTION = re.compile(
    rf"^{_FORWARDER}(--?(include|imacros)\n{_FORWARDER}|--(include|imacros)=|-include|-imacros|-Wp,).*\n",
    re.MULTILINE,
)
# A file's checksum in the debug information would depend on its line endings, so it is removed.
_CHECKSUM_IN_ASSEMBLY = re.compile(rb'^(\t\.file\t.*?) md5 0x\w+(?= source "|$)', re.MULTILINE)
_CHECKSUM_IN_IR = re.compile(r', checksumkind: \w+, checksum: "\w+"')
_ASSEMBLER_OPTIONS = ("-mcode-object-version", "-mwavefrontsize64", "-mno-wavefrontsize64")
_NEEDS_THE_SDK = re.compile(
    r"file not found|unknown type name '(__global__|__device__)'|identifier '(threadIdx|blockIdx)'"
    r"|undefined \w* ?symbol: __o(cml|ckl)_"
)


class HipAdapter(ClangAdapter):
    """Compiles a source to assembly, and assembles and links the result.

    If op.yaml names kernels, the source is first compiled to IR, where its other kernels are dropped.
    """

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        super().prepare(group, importer)
        kernels = group.settings.get("kernel", [])
        self._kernels: list[str] = [kernels] if isinstance(kernels, str) else kernels
        self._flags = ["-x", "hip", f"--offload-arch={self._target}", *_DEVICE_ONLY]
        self._sdk = group.libraries.get("hip_sdk")
        if self._sdk:
            self._flags += ["--target=x86_64-unknown-linux-gnu"]  # The SDK has glibc's headers.
            self._flags += [f"--rocm-device-lib-path={self._sdk}/bitcode"]
            self._include_flags += [f"-isystem{self._sdk}/{folder}" for folder in _SDK_FOLDERS]
            self._include_flags += ["-include", f"{self._sdk}/clang/__clang_hip_runtime_wrapper.h"]
        else:
            self._flags += ["-nogpulib"]

    def accept(self, row: Row) -> Accepted:
        accepted = super().accept(row)
        for key in slots_in(*self._kernels):
            if isinstance(row.values.get(key), bool):  # To a template, `true` is not 1.
                accepted.argument[key] = str(row.values[key]).lower()
        return accepted

    def emit(self, fields: Any) -> Emitted:
        # A listing is made in a fork, whose private folder would be another.
        self._folder = self._tools.private_folder()
        names = [fill_slots(kernel, fields) for kernel in self._kernels]
        slots = {key: fields[key] for key in slots_in(*self._kernels)}
        macros = {key: fields[key] for key in fields if key not in slots}
        with self._suggesting_the_sdk():
            preprocessed = self.preprocess(self._flags, macros, slots)
            text = preprocessed.read_text(errors="surrogateescape")
            key: Json = {"source": text, "options": self._options}
            symbols: list[str] = []
            compile_to_text: Callable[..., Path]
            if names:
                key["source"], symbols = self._extract_kernels(macros, names)
                compile_to_text = self._compile_extracted_kernels
            elif self._drops_settings:
                compile_to_text = functools.partial(self._compile_preprocessed, text)
            else:
                key["macros"] = macros  # The preprocessor does not expand those in a `#pragma`.
                compile_to_text = functools.partial(self._compile_source, macros)

        def generate() -> bytes:
            with self._suggesting_the_sdk():
                return run_compiler(lambda: self._assemble(compile_to_text()))

        return Emitted(
            key=key,
            generate=generate,
            symbol=symbols[0] if symbols else None,
            isa_listing=lambda: compile_to_text().read_text(errors="replace"),
            ir_listing=lambda: compile_to_text("-emit-llvm").read_text(errors="replace"),
        )

    def _describes_files_exactly(self) -> bool:
        return any("-gembed-source" in flag for flag in self._options)

    def _compile_source(self, macros: Json, *extra_flags: str) -> Path:
        """Compile the source to assembly, or to what the flags ask for, and return the file."""
        return self._compile(self._source, *self.source_flags(macros), *extra_flags)

    def _compile_preprocessed(self, text: str, *extra_flags: str) -> Path:
        """Compile preprocessed text as krepro 0.1.0 did, which lost the macros of each `#pragma`."""
        (self._folder / "kernel.hip").write_text(text, errors="surrogateescape")
        flags = ["-nostdinc", *self._options, *extra_flags]
        return self._compile("kernel.hip", *flags, cwd=self._folder)

    def _extract_kernels(self, macros: Json, names: list[str]) -> tuple[str, list[str]]:
        """Write `kernels.bc` with only the named kernels, and return its text and their symbols."""
        epilogue = self._folder / "kernel.hip"
        epilogue.write_text(hip_kernels.address_definitions(names))
        flags = [*self.source_flags(macros), "-include", self._source, "-ffile-prefix-map=./="]
        output = run_compiler(lambda: self._compile(epilogue, *flags, *_UNOPTIMISED).read_bytes())
        ir = _CHECKSUM_IN_IR.sub("", output.decode().replace(f"{self._folder}/", ""))
        ir, symbols = hip_kernels.keep_only(ir, names)
        (self._folder / "kernels.ll").write_text(ir)
        files = ["-c", f"{self._folder}/kernels.ll", "-o", f"{self._folder}/kernels.bc"]
        self._tools.run_for(self._target, "-nogpulib", *_UNOPTIMISED, *files)
        return ir, symbols

    def _compile_extracted_kernels(self, *extra_flags: str) -> Path:
        """Link `kernels.bc` into an empty HIP source, so that every option applies as it does to HIP."""
        (self._folder / "kernel.hip").write_text("")
        flags = ["-nostdinc", *_without_includes(self._options), *extra_flags]
        flags += ["-Xclang", "-mlink-bitcode-file", "-Xclang", "kernels.bc"]
        return self._compile("kernel.hip", *flags, cwd=self._folder)

    def _compile(self, source: str | Path, *flags: str, cwd: Path | None = None) -> Path:
        output = self._folder / "kernel.s"
        flags = (*self._flags, *flags, "-Wno-unused-command-line-argument")
        self._tools.run("clang", *flags, "-S", "-o", output, "--", source, cwd=cwd)
        return output

    def _assemble(self, assembly: Path) -> bytes:
        text = assembly.read_bytes()
        if b".amdhsa_kernel" not in text:
            raise BuildError(
                f"{self._source} defines no kernel; for a template, say what to instantiate in "
                'op.yaml, such as `kernel: "NAME<float>"`'
            )
        if not self._drops_settings:
            assembly.write_bytes(_CHECKSUM_IN_ASSEMBLY.sub(rb"\1", text))
        options = [flag for flag in self._options if flag.startswith(_ASSEMBLER_OPTIONS)]
        return self._tools.compile_and_link(assembly, self._target, options)

    @contextlib.contextmanager
    def _suggesting_the_sdk(self) -> Iterator[None]:
        """Add the remedy to an error that the lack of the SDK may have caused."""
        try:
            yield
        except BuildError as error:
            if self._sdk or not _NEEDS_THE_SDK.search(str(error)):
                raise
            raise BuildError(
                f"{error}; for the headers of HIP and C++, and for ROCm's device libraries, "
                "run `krepro toolchain lock --hip`"
            ) from None


def _without_includes(options: list[str]) -> list[str]:
    """Return options without those that include a file."""
    return _INCLUDE_OPTION.sub("", "".join(f"{option}\n" for option in options)).splitlines()
