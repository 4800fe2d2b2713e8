"""Give the rest of the adapter one interface to all releases of FlyDSL.

The code tests for features and not for version numbers, so an untested release may work too.

| Releases | Compiling starts in | A launcher's call runs in | Has `ktrace` |
|---|---|---|---|
| 0.3.1, 0.3.4 | `MlirCompiler.compile` | `__call__` | no |
| 0.4.2 | `MlirCompiler.compile` | `_compile_or_execute` | yes |
| 0.5.0 | `MlirCompiler.prepare` | `_compile_or_execute` | yes |
"""

import contextlib
import importlib
import importlib.util
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from krepro.worker.errors import BuildError

_TORCH_DTYPES = "float16 bfloat16 float32 float64 bool uint8 int8 int16 int32 int64".split()
_LAZY_MODULES = (
    "flydsl.expr.rocdl",
    "flydsl.expr.ktrace",
    "flydsl.runtime.device_runtime",
    "flydsl._mlir._mlir_libs._mlirDialectsLLVM",
)


@dataclass(frozen=True)
class PreparedModule:
    """A launcher's module with its hints applied, and the passes and options to compile it with."""

    module: Any
    text: str
    passes: list[str]
    llvm_options: dict[str, Any]


class Release:
    """The installed release of FlyDSL. Creating an instance imports it."""

    def __init__(self) -> None:
        if importlib.util.find_spec("flydsl") is None:
            raise BuildError("the toolchain has no `flydsl`; add it to its requirements")
        with stub_torch_if_missing():
            importlib.import_module("flydsl.compiler")
        for name in filter(importlib.util.find_spec, _LAZY_MODULES):
            importlib.import_module(name)
        self.ir: Any = importlib.import_module("flydsl._mlir.ir")
        jit: Any = importlib.import_module("flydsl.compiler.jit_function")
        self.jit = jit
        self.kernels: Any = importlib.import_module("flydsl.compiler.kernel_function")
        # Load the dialects only once. Each fork then gets its own unused copy of the context.
        self.context = jit._create_mlir_context()
        jit._create_mlir_context = lambda **_: self.context
        _cache_source_file_lookups()

    @property
    def launcher_method(self) -> str:
        """The name of the `JitFunction` method that every call or compile of a launcher runs."""
        if hasattr(self.jit.JitFunction, "_compile_or_execute"):
            return "_compile_or_execute"
        return "__call__"

    def intercept_compiles(self, handler: Callable[[PreparedModule], NoReturn]) -> None:
        """Make FlyDSL pass each launcher's module to `handler`, in place of compiling it."""
        compiler = self.jit.MlirCompiler
        method = "prepare" if hasattr(compiler, "prepare") else "compile"
        prepare = getattr(compiler, "prepare", None)

        def intercepted(module: Any, *, link_libs: Any = None, **arguments: Any) -> NoReturn:
            if link_libs:
                raise BuildError("kernels that link bitcode of their own are not supported")
            if prepare:
                text, pipeline = prepare(module, **arguments)
            else:
                module, text, pipeline = self._prepare_as_compile_does(module, arguments["arch"])
            if getattr(pipeline, "external", False):
                raise BuildError("FLYDSL_COMPILE_LLVM_DIR is not supported; remove it")
            handler(
                PreparedModule(module, text, list(pipeline.fragments), pipeline.llvm_opts or {})
            )

        setattr(compiler, method, intercepted)

    def _prepare_as_compile_does(self, module: Any, arch: str) -> tuple[Any, str, Any]:
        """Do the first steps of `MlirCompiler.compile`, for a release that has no `prepare`.

        Return the module, its text and its pipeline.
        """
        module.operation.verify()
        backend = self.jit.get_backend(arch=arch)
        hints = self.kernels.CompilationContext.get_compile_hints()
        parsed = self.ir.Module.parse(module.operation.get_asm(enable_debug_info=True))
        backend.lower_compile_hints(parsed, compile_hints=hints)
        text = parsed.operation.get_asm(enable_debug_info=self.jit.env.debug.enable_debug_info)
        return parsed, text, self.jit._pipeline_fragments_for_mode(backend, compile_hints=hints)

    def run_passes(self, module: Any, passes: list[str], llvm_options: dict[str, Any]) -> None:
        """Run MLIR passes on a module in place, with these LLVM options set."""
        scoped_options = importlib.import_module("flydsl.compiler.llvm_options").llvm_options
        with self.context, scoped_options(llvm_options):
            self.jit._run_pipeline(module, passes, verifier=False, print_after_all=False)


def _cache_source_file_lookups() -> None:
    """Cache FlyDSL's calls of `inspect.getsourcefile`.

    FlyDSL makes that call for each traced function, and the observer has to handle every lookup.
    """
    meta: Any = sys.modules.get("flydsl.expr.meta")
    files: dict[str, str | None] = {}

    def source_file(code: Any) -> str | None:
        name = inspect.getfile(code)
        if name not in files:
            files[name] = inspect.getsourcefile(code)
        return files[name]

    if hasattr(meta, "inspect"):
        meta.inspect = types.SimpleNamespace(**vars(inspect) | {"getsourcefile": source_file})


@contextlib.contextmanager
def stub_torch_if_missing() -> Iterator[None]:
    """Provide a stub of torch inside the `with` block, unless torch is installed.

    FlyDSL imports torch only for a few names. The stub is then removed, so kernel sources see no torch.
    """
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
