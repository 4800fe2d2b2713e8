"""rocKE ops: a builder returns LLVM IR, or a `KernelDef` that rocKE itself lowers to IR."""

import contextlib
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from krepro.authoring.llvm import LlvmKernel
from krepro.common.digests import covered_parts
from krepro.common.orders import Group
from krepro.worker.adapters import BuilderAdapter, Emitted
from krepro.worker.adapters.comgr import Comgr
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer

_CLANG_FLAVOR = "llvm22"
_NO_ROCKE = "the toolchain has no rocKE; name a checkout of it under toolchain.rocke in params.yaml"


class RockeAdapter(BuilderAdapter):
    """Compiles a builder's LLVM IR with clang, or with comgr."""

    def prepare(self, group: Group, importer: Importer) -> None:
        self._target = group.target
        self._comgr = None
        self._flavor = _CLANG_FLAVOR
        if comgr := group.libraries.get("comgr"):
            self._comgr = Comgr(comgr, self._target)
            self._flavor = self._comgr.flavor
            os.environ["ROCKE_COMGR_LIB"] = comgr
        self._flavor = group.options.get("llvm_flavor", self._flavor)
        # Left alone, rocKE would pick its C++ engine if built, and guess the flavor from the host.
        os.environ.update(ROCKE_BACKEND="python", ROCKE_LLVM_FLAVOR=self._flavor)
        if checkout := group.libraries.get("rocke"):
            importer.add_library(covered_parts(checkout))
        try:
            self.load_builder(group, importer)
        except ModuleNotFoundError as error:
            if error.name == "rocke":
                raise BuildError(_NO_ROCKE) from error
            raise

    def emit(self, spec: Any) -> Emitted:
        kernel = self._as_llvm(self.builder.build(spec))
        options = [str(option) for option in kernel.options]

        def generate() -> bytes:
            if self._comgr:
                return self._comgr.compile(kernel.ir, options)
            source = Path(self._tools.private_folder(), "kernel.ll")
            source.write_text(kernel.ir)
            flags = [*options, "-nogpulib", "-Wno-override-module"]
            return self._tools.compile_and_link(source, self._target, flags)

        return Emitted(
            {"ir": kernel.ir, "options": options}, generate, lambda: kernel.ir, kernel.symbol
        )

    def _as_llvm(self, built: Any) -> LlvmKernel:
        if isinstance(built, LlvmKernel):
            return built
        if not any(kind.__name__ == "KernelDef" for kind in type(built).__mro__):
            raise BuildError(
                f"the builder returned a {type(built).__name__}; return a rocKE KernelDef, "
                "or a krepro.authoring.llvm.LlvmKernel(ir, symbol, options)"
            )
        if "rocke" not in sys.modules:
            raise BuildError(_NO_ROCKE)
        lower = importlib.import_module("rocke.core.lower_llvm").lower_kernel_to_llvm
        ir = lower(built, llvm_flavor=self._flavor, arch=self._target)
        return LlvmKernel(ir, built.name, _options_of(built))


def _options_of(kernel: Any) -> list[str]:
    """rocKE's versions differ in the flags that an attribute implies, so ask the one in use."""
    with contextlib.suppress(ModuleNotFoundError):
        helpers = importlib.import_module("rocke.helpers.compile")
        if hasattr(helpers, "_comgr_options_for_kernel"):
            return list(helpers._comgr_options_for_kernel(kernel))
    no_agprs = kernel.attrs.get("agpr_alloc") in ("0,0", (0, 0), [0, 0])
    in_vgprs = no_agprs or kernel.attrs.get("mfma_vgpr_form")
    return ["-O3", "-mllvm", "-amdgpu-mfma-vgpr-form"] if in_vgprs else ["-O3"]
