"""The adapter for HIP sources, which compiles only their device code."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from krepro.common import Json
from krepro.common.requests import RequestGroup
from krepro.worker.adapters import Emitted, hip_kernels
from krepro.worker.adapters.clang import ClangAdapter
from krepro.worker.adapters.slots import fill_slots, slots_in
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.isolation import run_compiler

_DEVICE_ONLY = "--offload-device-only --no-gpu-bundle-output -nogpuinc -fuse-cuid=none -O3".split()
# The folders of headers in the SDK, in the order in which hipcc searches their counterparts.
_SDK_FOLDERS = ("rocm", "clang/cuda_wrappers", "c++", "c++/backward", "clang", "libc")
_PREPROCESSOR_OPTIONS = ("-D", "-include", "-imacros")
_NEEDS_THE_SDK = re.compile(
    r"file not found|unknown type name '(__global__|__device__)'|identifier '(threadIdx|blockIdx)'"
    r"|undefined \w* ?symbol: __o(cml|ckl)_"
)


class HipAdapter(ClangAdapter):
    """Preprocesses a source, compiles it to assembly, and assembles and links the result.

    If op.yaml names kernels, the source is first compiled to IR, where its other kernels are dropped.
    """

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        super().prepare(group, importer)
        kernels = group.settings.get("kernel", [])
        self._kernels: list[str] = [kernels] if isinstance(kernels, str) else kernels
        self._flags = [f"--offload-arch={self._target}", *_DEVICE_ONLY]
        self._sdk = group.libraries.get("hip_sdk")
        if self._sdk:
            self._flags += ["--target=x86_64-unknown-linux-gnu"]  # The SDK has glibc's headers.
            self._flags += [f"--rocm-device-lib-path={self._sdk}/bitcode"]
            self._include_flags += [f"-isystem{self._sdk}/{folder}" for folder in _SDK_FOLDERS]
            self._include_flags += ["-include", f"{self._sdk}/clang/__clang_hip_runtime_wrapper.h"]
        else:
            self._flags += ["-nogpulib"]
        # The recorded objects of a source with neither setting may depend on its exact commands.
        self._is_plain = not (self._sdk or self._kernels)

    def emit(self, fields: Any) -> Emitted:
        self._folder = (
            self._tools.private_folder()
        )  # Listings are made in forks, which have others.
        names = [fill_slots(kernel, fields) for kernel in self._kernels]
        macros = {key: fields[key] for key in fields if key not in slots_in(*self._kernels)}
        with self._suggesting_the_sdk():
            text = self._write_preprocessed(macros, names)
            symbols = self._write_ir(names) if names else []

        def generate() -> bytes:
            versions = [flag for flag in self._options if flag.startswith("-mcode-object-version")]
            with self._suggesting_the_sdk():
                return run_compiler(
                    lambda: self._tools.compile_and_link(self._compile(), self._target, versions)
                )

        return Emitted(
            key={"source": text, "options": self._options},
            generate=generate,
            symbol=symbols[0] if symbols else None,
            isa_listing=lambda: self._compile().read_text(errors="replace"),
            ir_listing=lambda: self._compile("-emit-llvm").read_text(errors="replace"),
        )

    def _keeps_line_markers(self) -> bool:
        # Only the markers say which code is a system header's, where clang allows more.
        return not self._is_plain or super()._keeps_line_markers()

    def _write_preprocessed(self, macros: Json, names: list[str]) -> str:
        """Preprocess the source into `kernel.hip`, and return the text."""
        epilogue = hip_kernels.address_definitions(names)
        output = self.preprocess(["-x", "hip", *self._flags], macros, epilogue)
        text = output.read_text(errors="surrogateescape")
        output.with_name("kernel.hip").write_text(text, errors="surrogateescape")
        return text

    def _write_ir(self, names: list[str]) -> list[str]:
        """Compile `kernel.hip` into `kernel.ll` with only the named kernels, and return their symbols."""
        unoptimised = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
        output = run_compiler(lambda: self._compile_source(*unoptimised).read_bytes())
        ir, symbols = hip_kernels.keep_only(output.decode(), names)
        (self._folder / "kernel.ll").write_text(ir)
        return symbols

    def _compile(self, *extra_flags: str) -> Path:
        """Compile the kernels to assembly, or to what the flags ask for, and return the file."""
        if not self._kernels:
            return self._compile_source(*extra_flags)
        flags = ["-target", "amdgcn-amd-amdhsa", f"-mcpu={self._target}", "-nogpulib", "-O3"]
        flags += ["-mllvm", "-amdgpu-internalize-symbols"]  # as clang does for a HIP source
        return self._run_clang("ir", "kernel.ll", *flags, *self._options, *extra_flags)

    def _compile_source(self, *extra_flags: str) -> Path:
        options = self._options if self._is_plain else _without_preprocessing(self._options)
        return self._run_clang(
            "hip", "kernel.hip", *self._flags, "-nostdinc", *options, *extra_flags
        )

    def _run_clang(self, language: str, source: str, *flags: str) -> Path:
        arguments = ["-x", language, *flags, "-Wno-unused-command-line-argument", "-S", source]
        self._tools.run("clang", *arguments, "-o", "kernel.s", cwd=self._folder)
        return self._folder / "kernel.s"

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


def _without_preprocessing(options: list[str]) -> list[str]:
    """Return options without the macros and includes that a preprocessed source already has."""
    kept = []
    remaining = iter(options)
    for option in remaining:
        if option in _PREPROCESSOR_OPTIONS:
            next(remaining, None)  # This is the option's value.
        elif not option.startswith(_PREPROCESSOR_OPTIONS):
            kept.append(option)
    return kept
