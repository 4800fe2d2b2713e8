"""FlyDSL, driven with no GPU and no ROCm. It uses private names of FlyDSL's."""

import contextlib
import functools
import importlib
import importlib.util
import os
import re
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from krepro.common.orders import Group
from krepro.worker.adapters import BuilderAdapter, Emitted
from krepro.worker.adapters.flydsl_locations import without_places
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.tools import Tools

_ENVIRONMENT = {
    "COMPILE_ONLY": "1",
    "FLYDSL_RUNTIME_ENABLE_CACHE": "0",
    "FLYDSL_DEBUG_MAX_LOC_DEPTH": "1",
}
_TORCH_DTYPES = "float16 bfloat16 float32 float64 bool uint8 int8 int16 int32 int64".split()
_LAZY_MODULES = (
    "flydsl.expr.rocdl",
    "flydsl.expr.ktrace",
    "flydsl.runtime.device_runtime",
    "flydsl._mlir._mlir_libs._mlirDialectsLLVM",
)


class _Captured(BaseException):
    """Ends the builder at its launcher's compile. Not an Exception, so no wrapper swallows it."""

    def __init__(self, module: Any, text: str, pipeline: Any) -> None:
        self.module = module
        self.text = text
        self.pipeline = pipeline


class FlydslAdapter(BuilderAdapter):
    """Runs a builder until its launcher compiles, and finishes that compile for the device alone."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        os.environ.update(_ENVIRONMENT)
        if importlib.util.find_spec("flydsl") is None:
            raise BuildError("the toolchain has no `flydsl`; add it to its requirements")
        with torch_if_missing():
            importlib.import_module("flydsl.compiler")
        for name in _LAZY_MODULES:
            importlib.import_module(name)
        self._ir = importlib.import_module("flydsl._mlir.ir")
        self._jit: Any = importlib.import_module("flydsl.compiler.jit_function")
        self._intercept_compiles()

    def warm_up(self) -> None:
        self._select("gfx942", "gfx942", device_libs=None)
        self._capture(importlib.import_module(f"{__name__}_warmup").build).generate()

    def prepare(self, group: Group, importer: Importer) -> None:
        self._select(group.target, group.chip, group.libraries.get("device_libs"))
        self.load_builder(group, importer)

    def emit(self, spec: Any) -> Emitted:
        return self._capture(lambda: self.builder.build(spec))

    def _select(self, target: str, chip: str, device_libs: str | None) -> None:
        self._chip = chip
        self._has_device_libs = device_libs is not None
        rocm = self._tools.private_folder() / "rocm"
        self._tools.write_linker_wrapper(rocm / "llvm/bin/ld.lld")
        if device_libs:
            if not os.path.exists(f"{device_libs}/ocml.bc"):
                raise BuildError(f"{device_libs} has no ocml.bc; name the `amdgcn/bitcode` folder")
            (rocm / "amdgcn").mkdir()
            (rocm / "amdgcn/bitcode").symlink_to(device_libs)
        # Given a generic name, FlyDSL would take it for CDNA and emit other buffer descriptors.
        os.environ.update(ARCH=target, FLYDSL_GPU_ARCH=chip, ROCM_PATH=str(rocm))

    def _capture(self, build: Callable[[], object]) -> Emitted:
        try:
            build()
        except _Captured as captured:
            return self._emitted(captured.module, captured.text, captured.pipeline)
        raise BuildError("the builder never called a @flyc.jit launcher; call it once")

    def _emitted(self, module: Any, text: str, pipeline: Any) -> Emitted:
        # MLIR knows no generic chipset. The attached target, which LLVM compiles for, stays generic.
        *lowering, to_binary = (
            re.sub(r"chipset=\w+", f"chipset={self._chip}", fragment)
            for fragment in pipeline.fragments
        )
        options = pipeline.llvm_opts or {}
        has_line_tables = any("debug-info" in fragment for fragment in lowering)
        if has_line_tables:
            text = without_places(text)

        @functools.cache
        def lowered() -> Any:
            for operation in list(module.body.operations):
                if operation.operation.name == "func.func":
                    operation.operation.erase()  # the host launcher, which nobody ships
            # As FlyDSL does: some attributes only take their final form when parsed.
            located = module.operation.get_asm(enable_debug_info=True, assume_verified=True)
            if has_line_tables:
                located = without_places(located)
            parsed = self._ir.Module.parse(located, context=module.context)
            self._run(parsed, lowering, options)
            return parsed

        def generate() -> bytes:
            if not self._has_device_libs and _calls_device_libs(lowered()):
                raise BuildError(
                    "calls ROCm's device libraries; name them under toolchain.device_libs"
                )
            self._run(lowered(), [to_binary], options)
            return self._object_of(lowered())

        return Emitted(
            key={"ir": text, "passes": lowering, "options": options},
            generate=generate,
            llvm_ir=lambda: str(self._jit._extract_llvm_ir(lowered())),
        )

    def _intercept_compiles(self) -> None:
        prepare = self._jit.MlirCompiler.prepare

        def capture(module: Any, *, link_libs: Any = None, **arguments: Any) -> None:
            if link_libs:
                raise BuildError("kernels that link bitcode of their own are not supported")
            raise _Captured(module, *prepare(module, **arguments))

        self._jit.MlirCompiler.prepare = capture
        # Loading every dialect is done once; each fork gets its own untouched copy.
        context = self._jit._create_mlir_context()
        self._jit._create_mlir_context = lambda **_: context

    def _run(self, module: Any, passes: list[str], options: dict[str, Any]) -> None:
        scoped = importlib.import_module("flydsl.compiler.llvm_options").llvm_options
        with module.context, scoped(options):
            self._jit._run_pipeline(module, passes, verifier=False, print_after_all=False)

    def _object_of(self, module: Any) -> bytes:
        gpu = importlib.import_module("flydsl._mlir.dialects.gpu")
        objects = {
            bytes(gpu.ObjectAttr(item).object)
            for operation in module.body.operations
            if operation.operation.name == "gpu.binary"
            for item in operation.attributes["objects"]
        }
        if len(objects) != 1:
            raise BuildError(f"the launcher made {len(objects)} code objects instead of one")
        return objects.pop()


def _calls_device_libs(module: Any) -> bool:
    return any(
        str(function.attributes["sym_name"]).startswith(('"__ocml_', '"__ockl_'))
        for device_module in module.body.operations
        for function in device_module.regions[0].blocks[0].operations
        if function.operation.name == "llvm.func"
    )


@contextlib.contextmanager
def torch_if_missing() -> Iterator[None]:
    """FlyDSL imports torch for a few names only. Kernel sources still see it as absent."""
    if importlib.util.find_spec("torch") is not None:
        yield
        return
    torch = types.ModuleType("torch")
    vars(torch).update({name: object() for name in _TORCH_DTYPES})
    vars(torch).update(
        Tensor=type("Tensor", (), {}), cuda=types.SimpleNamespace(Stream=type("Stream", (), {}))
    )
    sys.modules["torch"] = torch
    try:
        yield
    finally:
        del sys.modules["torch"]
