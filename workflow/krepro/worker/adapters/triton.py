"""The adapter for Triton kernels, which Triton's own back end compiles for AMD GPUs."""

import dataclasses
import importlib
import importlib.util
import os
from typing import Any

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.launch import Launch, Parameter
from krepro.common.quirks import Quirk
from krepro.common.requests import RequestGroup, Row
from krepro.worker.adapters import Accepted, Adapter, Emitted
from krepro.worker.adapters.slots import fill_slots, slots_in
from krepro.worker.errors import BuildError, RefusedError
from krepro.worker.imports import Importer
from krepro.worker.spec import require_plain_number, suggest_name
from krepro.worker.tools import Tools

_SCALAR_TYPES = {"i1": "bool", "u1": "bool", "fp16": "f16", "fp32": "f32", "fp64": "f64"}
# Triton appends these pointers to the arguments of every kernel.
_IMPLICIT_ARGUMENTS = ("global_scratch", "profile_scratch")


@dataclasses.dataclass(frozen=True)
class _Specialization:
    """A kernel with everything that Triton needs to compile it for one row."""

    kernel: Any
    types: dict[str, str]  # by run-time parameter; a suffix such as `:16` promises divisibility
    constants: Json
    options: Json


class TritonAdapter(Adapter):
    """Compiles a Triton kernel for each row.

    A row's field sets a parameter of the kernel, sets an option of Triton's, or fills a `{slot}`
    in the `kernel` or `signature` of op.yaml.
    """

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        if importlib.util.find_spec("triton") is None:
            raise BuildError("the toolchain has no `triton`; give the op a toolchain.lock with it")
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # Line tables would hold the source's folder.
        self._triton: Any = importlib.import_module("triton")
        options = importlib.import_module("triton.backends.amd.compiler").HIPOptions
        self._option_names = {field.name for field in dataclasses.fields(options)} - {"arch"}

    def warm_up(self) -> None:
        importlib.import_module("triton.runtime.cache").triton_key()  # This hashes all of Triton.

    def prepare(self, group: RequestGroup, importer: Importer) -> None:
        if group.target != group.chip:
            raise BuildError(
                f"Triton has no generic targets; name processors, such as {group.chip}"
            )
        if not isinstance(group.settings["kernel"], str):
            raise BuildError("a Triton object has one kernel, so `kernel` cannot be a list")
        wave_size = 64 if group.target.startswith("gfx9") else 32
        self._target = self._triton.backends.compiler.GPUTarget("hip", group.target, wave_size)
        self._settings = group.settings
        if group.with_line_tables:
            os.environ["TRITON_DISABLE_LINE_INFO"] = "0"
        self._drops_settings = Quirk.DROPPED_SETTINGS in group.quirks
        # HOME is emptied after each object, so Triton's cache never serves another object.
        os.environ["TRITON_CACHE_DIR"] = os.path.expanduser("~/triton")
        self._module = importer.import_source(group.settings["source"])

    def accept(self, row: Row) -> Accepted:
        values = row.values
        for key, text in row.cells.items():
            require_plain_number(key, text, values[key])
        kernel_name = fill_slots(self._settings["kernel"], values)
        kernel = self._find_kernel(kernel_name)
        parameters = {parameter.name: parameter for parameter in kernel.params}
        signature = self._settings.get("signature", {})
        declared_types = {key: fill_slots(text, values) for key, text in signature.items()}
        self._require_known_keys(values, declared_types, parameters)

        option_names = self._option_names
        if self._drops_settings:
            option_names = option_names - parameters.keys()
        else:
            _require_tuned_values(getattr(self._module, kernel_name), kernel, values)
            for key in declared_types.keys() - values.keys():
                if parameters[key].is_constexpr:
                    raise RefusedError(f"{key} is a constexpr; move it from `signature` to the row")

        types, constants = _bind_parameters(parameters, declared_types, values)
        # A field can be both a constant and an option, as it is for Triton's own launcher.
        options = {key: values[key] for key in values.keys() & (option_names - types.keys())}
        spec = dict(values)
        for key, value in constants.items():
            if isinstance(value, int | float | str):
                spec[key] = value
        return Accepted(_Specialization(kernel, types, constants, options), values, spec)

    def emit(self, specialization: _Specialization) -> Emitted:
        """Compile the kernel completely, since only the finished compile knows its LDS size."""
        options = specialization.options
        if not self._drops_settings:
            options = self._launcher_options(specialization.kernel) | options
        source = self._ast_source(specialization)
        compiled = self._triton.compile(source, self._target, dict(options))
        if not self._drops_settings:
            _require_options_applied(specialization.options, compiled.metadata)
        code: bytes = compiled.asm["hsaco"]
        return Emitted(
            key={"code": sha256(code)},
            generate=lambda: code,
            symbol=compiled.metadata.name,
            isa_listing=lambda: str(compiled.asm["amdgcn"]),
            ir_listing=lambda: str(compiled.asm["llir"]),
            launches=(_describe_launch(specialization, compiled.metadata),),
        )

    def _require_known_keys(
        self, values: Json, declared_types: dict[str, str], parameters: dict[str, Any]
    ) -> None:
        """Refuse a field of the row, or a key of `signature`, that would have no effect."""
        templates = [self._settings["kernel"], *self._settings.get("signature", {}).values()]
        known = [*parameters, *self._option_names, *slots_in(*templates)]
        for key in (*values, *declared_types):
            if key not in known or (key in declared_types and key not in parameters):
                raise RefusedError(f"the kernel has no parameter {key!r}{suggest_name(key, known)}")

    def _launcher_options(self, kernel: Any) -> Json:
        """Return the options that Triton's launcher takes from the decorator and the environment."""
        knobs = self._triton.knobs
        knobs.refresh_knobs()  # The source may have set a variable since Triton was imported.
        options = {
            "debug": kernel.debug or knobs.runtime.debug,
            "instrumentation_mode": knobs.compilation.instrumentation_mode,
            "fpsan_homomorphic_casts": getattr(knobs.compilation, "fpsan_homomorphic_casts", None),
        }
        return {key: value for key, value in options.items() if value}

    def _find_kernel(self, name: str) -> Any:
        """Return the source's JIT function of that name, without `autotune` or `heuristics`."""
        jit_function = self._triton.runtime.JITFunction
        kernel: Any = getattr(self._module, name, None)
        while hasattr(kernel, "fn") and not isinstance(kernel, jit_function):
            kernel = kernel.fn
        if not isinstance(kernel, jit_function):
            members = vars(self._module)
            known = [key for key, value in members.items() if isinstance(value, jit_function)]
            raise RefusedError(f"the source has no kernel {name!r}{suggest_name(name, known)}")
        return kernel

    def _ast_source(self, specialization: _Specialization) -> Any:
        """Return the specialized kernel in the form that `triton.compile` takes."""
        kernel = specialization.kernel
        signature = {}
        hints = {}
        for position, name in enumerate(kernel.arg_names):
            signature[name], _, divisor = specialization.types.get(name, "constexpr").partition(":")
            if divisor:
                hints[position,] = [["tt.divisibility", int(divisor)]]
        source_class = self._triton.compiler.ASTSource
        if kernel.is_gluon():
            gluon = importlib.import_module("triton.experimental.gluon._runtime")
            source_class = gluon.GluonASTSource
        return source_class(kernel, signature, specialization.constants, hints)


def _bind_parameters(
    parameters: dict[str, Any], declared_types: dict[str, str], values: Json
) -> tuple[dict[str, str], Json]:
    """Return the types of the kernel's run-time parameters, and the values of its constants.

    For a parameter that is not a constexpr, text in the row is its type. Any other value in the row
    makes the parameter a constant, and so does a default if `signature` gives no type.
    """
    types = dict(declared_types)
    constants = {}
    for name, parameter in parameters.items():
        value = values.get(name, parameter.default)
        if isinstance(value, str) and not parameter.is_constexpr:
            types[name] = value
        elif name in values or (parameter.has_default and name not in types):
            constants[name] = getattr(value, "value", value)  # This unwraps a `tl.constexpr`.
            types.pop(name, None)
        elif parameter.is_constexpr:
            raise RefusedError(f"the kernel's parameter {name} needs a value in the row")
        elif name not in types:
            raise RefusedError(f"the kernel's parameter {name} needs a type under `signature`")
    return types, constants


def _require_tuned_values(wrapper: Any, kernel: Any, values: Json) -> None:
    """Refuse a row that lacks a value which `autotune` or `heuristics` would choose at run time."""
    while wrapper is not kernel:
        tuned = set(getattr(wrapper, "values", ()))
        for config in getattr(wrapper, "configs", ()):
            tuned.update(config.kwargs)
            defaults = type(config)({}).all_kwargs()
            for key, value in config.all_kwargs().items():
                if defaults.get(key) != value:
                    tuned.add(key)
        if missing := sorted(tuned - values.keys()):
            raise RefusedError(
                f"`autotune` or `heuristics` chooses {', '.join(missing)} at run time, "
                "which a precompiled object cannot do; give each a value in the row"
            )
        wrapper = wrapper.fn


def _require_options_applied(options: Json, metadata: Any) -> None:
    """Refuse a row if Triton compiled it with another value for one of its options."""
    for key, value in options.items():
        applied = getattr(metadata, key, value)
        if value is not None and isinstance(applied, int | str) and applied != value:
            raise RefusedError(
                f"Triton changes {key} from {value} to {applied} here; set it to {applied} in the row"
            )


def _describe_launch(specialization: _Specialization, metadata: Any) -> Launch:
    """Return how to launch a compiled kernel. Triton knows everything except the grid."""
    parameters = []
    for name in specialization.kernel.arg_names:
        triton_type = specialization.types.get(name, "").partition(":")[0]
        if not triton_type:  # A constant is not an argument.
            continue
        kind = "ptr" if triton_type.startswith("*") else _SCALAR_TYPES.get(triton_type, triton_type)
        parameters.append(Parameter(name, (("", kind),)))
    parameters += [Parameter(name, (("", "ptr"),)) for name in _IMPLICIT_ARGUMENTS]
    return Launch(
        symbol=metadata.name,
        parameters=tuple(parameters),
        block=(metadata.num_warps * metadata.warp_size, 1, 1),
        dynamic_lds=metadata.shared,
        cluster=(metadata.num_ctas, 1, 1),
        gap="a Triton kernel leaves its grid to the caller",
    )
