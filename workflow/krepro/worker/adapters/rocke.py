"""The adapter for rocKE ops, whose builder returns LLVM IR, or kernels that rocKE lowers to IR."""

import importlib
import os
import sys
from pathlib import Path
from typing import Any

from krepro.authoring.llvm import LlvmKernel
from krepro.common import Json
from krepro.common.libraries import covered_parts
from krepro.common.requests import RequestGroup, Row
from krepro.worker.adapters import Accepted, BuilderAdapter, Emitted
from krepro.worker.adapters.comgr import Comgr
from krepro.worker.errors import BuildError
from krepro.worker.imports import Importer
from krepro.worker.isolation import first_diagnostic

_CLANG_FLAVOR = "llvm22"
_NO_ROCKE = "the toolchain has no rocKE; name a checkout of it under toolchain.rocke in params.yaml"
_IR_FLAGS = ("-nogpulib", "-Wno-override-module")
_UNOPTIMIZED_IR = ("-emit-llvm", "-Xclang", "-disable-llvm-passes")
# clang rejects this intrinsic in the form that an older comgr needs, but not under another name.
_MAKE_RESOURCE = "llvm.amdgcn.make.buffer.rsrc"
_HIDDEN_MAKE_RESOURCE = "krepro.hidden.make.buffer.rsrc"
# A kernel's attribute and a variable, with which rocKE chooses what makes a code object.
_BACKEND_MARK = "_rocke_code_object_backend"
_BACKEND_VARIABLE = "ROCKE_CODEOBJ_BACKEND"


class RockeAdapter(BuilderAdapter):
    """Compiles a builder's LLVM IR with clang, or with comgr."""

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        self._target = group.target
        self._comgr = None
        if comgr := group.libraries.get("comgr"):
            self._comgr = Comgr(comgr, self._target)
            os.environ["ROCKE_COMGR_LIB"] = comgr
        self._flavor = self._choose_flavor(group)
        # By default rocKE uses its C++ engine if that is built, and guesses the flavor from the host.
        os.environ.update(ROCKE_BACKEND="python", ROCKE_LLVM_FLAVOR=self._flavor)
        if group.with_line_tables:
            os.environ["ROCKE_DEBUG_LOC"] = "1"
        if checkout := group.libraries.get("rocke"):
            importer.add_library(covered_parts(checkout))
        try:
            self.load_builder(group, importer)
        except ModuleNotFoundError as error:
            if error.name == "rocke":
                raise BuildError(_NO_ROCKE) from error
            raise

    def _choose_flavor(self, group: RequestGroup) -> str:
        """Return the flavor of IR for rocKE to emit: the configured one, or the compiler's own."""
        if "llvm_flavor" in group.options:
            return group.options["llvm_flavor"]
        if self._comgr:
            return self._comgr.flavor(log=group.requests[0].log)
        return _CLANG_FLAVOR

    def accept(self, row: Row) -> Accepted:
        # Earlier releases sent every kernel through LLVM, and their objects must still rebuild.
        self._checks_backend = not row.is_recorded
        return super().accept(row)

    def emit(self, spec: Any) -> Emitted:
        built = self.builder.build(spec)
        members = built.kernels if _is_instance_of(built, "KernelModule") else [built]
        if self._checks_backend:
            _require_llvm_backend(members)
        kernels = [self._lower_to_llvm(member) for member in members]
        options = _shared_options(kernels)
        modules = [kernel.ir for kernel in kernels]
        key: Json = {"ir": modules[0], "options": options}
        if len(modules) > 1:
            key["companions"] = modules[1:]
        return Emitted(
            key,
            generate=lambda: self._generate(modules, options),
            symbol=kernels[0].symbol,
            isa_listing=lambda: self._isa_listing(modules, options),
            ir_listing=lambda: self._ir_listing(modules),
        )

    def _lower_to_llvm(self, built: Any) -> LlvmKernel:
        """Return one of a builder's kernels as LLVM IR, letting rocKE lower it if necessary."""
        if isinstance(built, LlvmKernel):
            return built
        if not _is_instance_of(built, "KernelDef"):
            raise BuildError(
                f"the builder returned a {type(built).__name__}; return a rocKE KernelDef or "
                "KernelModule, or a krepro.authoring.llvm.LlvmKernel(ir, symbol, options)"
            )
        if "rocke" not in sys.modules:
            raise BuildError(_NO_ROCKE)
        if lower_with_options := _find_rocke_helper("lower_kernel_for_code_object"):
            lowered = lower_with_options(built, arch=self._target)
            return LlvmKernel(lowered.llvm_text, lowered.kernel_name, lowered.options)
        lower = importlib.import_module("rocke.core.lower_llvm").lower_kernel_to_llvm
        ir = lower(built, llvm_flavor=self._flavor, arch=self._target)
        return LlvmKernel(ir, built.name, _options_of(built))

    def _generate(self, modules: list[str], options: list[str]) -> bytes:
        if self._comgr:
            return self._comgr.compile(modules, options)
        source, flags = self._clang_inputs(modules)
        return self._tools.compile_and_link(source, self._target, [*options, *flags])

    def _isa_listing(self, modules: list[str], options: list[str]) -> str:
        if self._comgr:
            return self._comgr.listing(modules, options)
        source, flags = self._clang_inputs(modules)
        return self._tools.listing(source, self._target, [*options, *flags])

    def _ir_listing(self, modules: list[str]) -> str:
        """Return the IR of all kernels, linked into one module.

        comgr cannot print IR, so clang does the linking for both back ends.
        """
        if len(modules) == 1:
            return modules[0]
        hidden = [module.replace(_MAKE_RESOURCE, _HIDDEN_MAKE_RESOURCE) for module in modules]
        linked = self._tools.private_folder() / "linked.ll"
        try:
            source, flags = self._clang_inputs(hidden)
            self._tools.run_for(self._target, *flags, *_UNOPTIMIZED_IR, "-S", source, "-o", linked)
        except BuildError as error:
            cause = first_diagnostic() or error
            raise BuildError(f"cannot show its IR, as its kernels do not link: {cause}") from None
        return linked.read_text().replace(_HIDDEN_MAKE_RESOURCE, _MAKE_RESOURCE)

    def _clang_inputs(self, modules: list[str]) -> tuple[Path, list[str]]:
        """Write the modules, and return the first one's file and the flags that link in the others.

        The modules are linked as bitcode, since linked objects would keep one metadata note each.
        """
        folder = self._tools.private_folder()
        flags = list(_IR_FLAGS)
        for number, module in enumerate(modules[1:]):
            text = folder / f"companion{number}.ll"
            text.write_text(module)
            bitcode = text.with_suffix(".bc")
            self._tools.run_for(
                self._target, *_IR_FLAGS, *_UNOPTIMIZED_IR, "-c", text, "-o", bitcode
            )
            flags += ["-Xclang", "-mlink-bitcode-file", "-Xclang", str(bitcode)]
        source = folder / "kernel.ll"
        source.write_text(modules[0])
        return source, flags


def _is_instance_of(value: object, class_name: str) -> bool:
    """Test a value's class by its name, since rocKE may be absent or too old to have that class."""
    return any(kind.__name__ == class_name for kind in type(value).__mro__)


def _require_llvm_backend(kernels: list[Any]) -> None:
    """Raise BuildError if the op asks rocKE for a back end that does not compile LLVM IR."""
    chosen = {_BACKEND_VARIABLE: os.environ.get(_BACKEND_VARIABLE, "").strip().lower()}
    for kernel in kernels:
        if backend := getattr(kernel, _BACKEND_MARK, None):
            chosen[f"the kernel {kernel.name}"] = backend
    for chooser, backend in chosen.items():
        if backend not in ("", "comgr"):
            raise BuildError(
                f"{chooser} asks for rocKE's `{backend}` back end, but krepro compiles only "
                "through LLVM; ask for `comgr`, or build the object with rocKE and `krepro import` it"
            )


def _shared_options(kernels: list[LlvmKernel]) -> list[str]:
    """Return the compiler options of an object's kernels. Raise BuildError if the kernels differ.

    Code generation runs once for the whole object, so it can use only one set of options.
    """
    primary = kernels[0]
    options = [str(option) for option in primary.options]
    for companion in kernels[1:]:
        others = [str(option) for option in companion.options]
        if others != options:
            raise BuildError(
                f"the kernels of a KernelModule must agree on their options, but {primary.symbol} "
                f"has `{' '.join(options)}` and {companion.symbol} has `{' '.join(others)}`"
            )
    return options


def _find_rocke_helper(name: str) -> Any:
    """Return a function of `rocke.helpers.compile`, or None if this version of rocKE lacks it."""
    try:
        return getattr(importlib.import_module("rocke.helpers.compile"), name, None)
    except ModuleNotFoundError:
        return None


def _options_of(kernel: Any) -> list[str]:
    """Return the compiler options that the attributes of a rocKE kernel imply.

    Versions of rocKE differ in these options, so ask the version in use if it has a function for that.
    """
    if options_for := _find_rocke_helper("_comgr_options_for_kernel"):
        return list(options_for(kernel))
    no_agprs = kernel.attrs.get("agpr_alloc") in ("0,0", (0, 0), [0, 0])
    in_vgprs = no_agprs or kernel.attrs.get("mfma_vgpr_form")
    return ["-O3", "-mllvm", "-amdgpu-mfma-vgpr-form"] if in_vgprs else ["-O3"]
