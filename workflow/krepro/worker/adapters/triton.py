"""Triton kernels, compiled by Triton's own back end for AMD GPUs."""

import dataclasses
import importlib
import importlib.util
import os
import re
from typing import Any

from krepro.common import Json
from krepro.common.digests import sha256
from krepro.common.launch import Launch, Parameter
from krepro.common.orders import Group, Row
from krepro.common.quirks import Quirk
from krepro.worker.adapters import Accepted, Adapter, Emitted
from krepro.worker.errors import BuildError, RefusedError
from krepro.worker.imports import Importer
from krepro.worker.spec import require_plain_number, suggestion
from krepro.worker.tools import Tools

_SLOT = re.compile(r"\{(\w+)\}")
_SCALARS = {"i1": "bool", "u1": "bool", "fp16": "f16", "fp32": "f32", "fp64": "f64"}
_ADDED = ("global_scratch", "profile_scratch")  # Triton ends every kernel's arguments with these


@dataclasses.dataclass(frozen=True)
class _Request:
    kernel: Any
    types: dict[str, str]  # of its run-time parameters, each perhaps with `:16`
    constants: Json
    options: Json


class TritonAdapter(Adapter):
    """A row's field is a parameter of the kernel, an option of Triton's, or fills a slot."""

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        if importlib.util.find_spec("triton") is None:
            raise BuildError("the toolchain has no `triton`; give the op a toolchain.lock with it")
        os.environ["TRITON_DISABLE_LINE_INFO"] = "1"  # line tables would hold the source's folder
        self._triton: Any = importlib.import_module("triton")
        options = importlib.import_module("triton.backends.amd.compiler").HIPOptions
        self._options = {field.name for field in dataclasses.fields(options)} - {"arch"}

    def warm_up(self) -> None:
        importlib.import_module("triton.runtime.cache").triton_key()  # it hashes all of Triton

    def prepare(self, group: Group, importer: Importer) -> None:
        if group.target != group.chip:
            raise BuildError(
                f"Triton has no generic targets; name processors, such as {group.chip}"
            )
        wave_size = 64 if group.target.startswith("gfx9") else 32
        self._target = self._triton.backends.compiler.GPUTarget("hip", group.target, wave_size)
        self._settings = group.settings
        self._drops_settings = Quirk.DROPPED_SETTINGS in group.quirks
        os.environ["TRITON_CACHE_DIR"] = os.path.expanduser("~/triton")  # emptied after each object
        self._module = importer.import_source(group.settings["source"])

    def accept(self, row: Row) -> Accepted:
        values = row.values
        for key, text in row.cells.items():
            require_plain_number(key, text, values[key])
        templates = [self._settings["kernel"], *self._settings.get("signature", {}).values()]
        name = _filled(templates[0], values)
        kernel = self._kernel(name)
        parameters = {each.name: each for each in kernel.params}
        types = {
            key: _filled(text, values) for key, text in self._settings.get("signature", {}).items()
        }
        known = [*parameters, *self._options, *_SLOT.findall(" ".join(templates))]
        for key in (*values, *types):
            if key not in known or (key in types and key not in parameters):
                raise RefusedError(f"the kernel has no parameter {key!r}{suggestion(key, known)}")

        if not self._drops_settings:
            _require_choices(getattr(self._module, name), kernel, values)
            for key in types.keys() - values.keys():
                if parameters[key].is_constexpr:
                    raise RefusedError(f"{key} is a constexpr; move it from `signature` to the row")

        constants = {}
        for name, parameter in parameters.items():
            value = values.get(name, parameter.default)
            if isinstance(value, str) and not parameter.is_constexpr:
                types[name] = value
            elif name in values or (parameter.has_default and name not in types):
                constants[name] = getattr(value, "value", value)
                types.pop(name, None)
            elif parameter.is_constexpr or name not in types:
                needed = (
                    "a value in the row" if parameter.is_constexpr else "a type under `signature`"
                )
                raise RefusedError(f"the kernel's parameter {name} needs {needed}")
        # Triton's own launcher gives such a field to the kernel and to the compiler.
        option_names = self._options - parameters.keys() if self._drops_settings else self._options
        options = {key: values[key] for key in values.keys() & option_names - types.keys()}
        plain = {
            key: value for key, value in constants.items() if isinstance(value, int | float | str)
        }
        return Accepted(_Request(kernel, types, constants, options), values, values | plain)

    def emit(self, request: _Request) -> Emitted:
        """Only the finished compile knows the LDS, so nothing is left for code generation."""
        options = request.options
        if not self._drops_settings:
            options = self._options_of_the_launcher(request.kernel) | options
        compiled = self._triton.compile(self._source(request), self._target, dict(options))
        if not self._drops_settings:
            _require_taken(request.options, compiled.metadata)
        code: bytes = compiled.asm["hsaco"]
        return Emitted(
            key={"code": sha256(code)},
            generate=lambda: code,
            symbol=compiled.metadata.name,
            isa=lambda: str(compiled.asm["amdgcn"]),
            ir_listing=lambda: str(compiled.asm["llir"]),
            launches=(_launch(request, compiled.metadata),),
        )

    def _options_of_the_launcher(self, kernel: Any) -> Json:
        """Return what Triton's launcher takes from the kernel's decorator and the environment."""
        knobs = self._triton.knobs
        knobs.refresh_knobs()  # the source may have set a variable since Triton was imported
        options = {
            "debug": kernel.debug or knobs.runtime.debug,
            "instrumentation_mode": knobs.compilation.instrumentation_mode,
            "fpsan_homomorphic_casts": getattr(knobs.compilation, "fpsan_homomorphic_casts", None),
        }
        return {key: value for key, value in options.items() if value}

    def _kernel(self, name: str) -> Any:
        jit_function = self._triton.runtime.JITFunction
        kernel: Any = getattr(self._module, name, None)
        while hasattr(kernel, "fn") and not isinstance(kernel, jit_function):
            kernel = kernel.fn  # under `autotune` or `heuristics`, whose choices the row makes
        if not isinstance(kernel, jit_function):
            known = [
                key for key, each in vars(self._module).items() if isinstance(each, jit_function)
            ]
            raise RefusedError(f"the source has no kernel {name!r}{suggestion(name, known)}")
        return kernel

    def _source(self, request: _Request) -> Any:
        kernel = request.kernel
        signature = {}
        hints = {}
        for position, name in enumerate(kernel.arg_names):
            signature[name], _, multiple = request.types.get(name, "constexpr").partition(":")
            if multiple:
                hints[position,] = [["tt.divisibility", int(multiple)]]
        source = self._triton.compiler.ASTSource
        if kernel.is_gluon():
            source = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
        return source(kernel, signature, request.constants, hints)


def _require_choices(wrapper: Any, kernel: Any, values: Json) -> None:
    """`autotune` and `heuristics` choose at run time, so the row has to choose in their place."""
    while wrapper is not kernel:
        chosen = set(getattr(wrapper, "values", ()))
        for config in getattr(wrapper, "configs", ()):
            chosen.update(config.kwargs)
            usual = type(config)({}).all_kwargs()
            chosen.update(
                key for key, value in config.all_kwargs().items() if usual.get(key) != value
            )
        if missing := sorted(chosen - values.keys()):
            raise RefusedError(
                f"`autotune` or `heuristics` chooses {', '.join(missing)} at run time, "
                "which a built object cannot; give each a value in the row"
            )
        wrapper = wrapper.fn


def _require_taken(options: Json, metadata: Any) -> None:
    for key, value in options.items():
        taken = getattr(metadata, key, value)
        if value is not None and isinstance(taken, int | str) and taken != value:
            raise RefusedError(f"Triton changes {key} from {value} to {taken} here; set it to that")


def _filled(template: str, values: Json) -> str:
    if missing := set(_SLOT.findall(template)) - values.keys():
        raise RefusedError(f"{template!r} needs a value for {min(missing)!r}")
    return _SLOT.sub(lambda slot: str(values[slot[1]]), template)


def _launch(request: _Request, metadata: Any) -> Launch:
    parameters = []
    for name in request.kernel.arg_names:
        if kind := request.types.get(name, "").partition(":")[0]:
            kind = "ptr" if kind.startswith("*") else _SCALARS.get(kind, kind)
            parameters.append(Parameter(name, (("", kind),)))
    parameters += [Parameter(name, (("", "ptr"),)) for name in _ADDED]
    return Launch(
        symbol=metadata.name,
        parameters=tuple(parameters),
        block=(metadata.num_warps * metadata.warp_size, 1, 1),
        dynamic_lds=metadata.shared,
        cluster=(metadata.num_ctas, 1, 1),
        gap="a Triton kernel leaves its grid to the caller",
    )
