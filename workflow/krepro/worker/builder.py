"""Call an op's builder and its support predicate.

The contract is rocKE's, and FlyDSL ops follow it too: the source has a function `build(spec, arch)`
or `build(spec)`, whose spec is a dataclass. A predicate may say which specs the builder supports.
"""

import contextlib
import dataclasses
import enum
import functools
import inspect
import types
from collections.abc import Callable, Mapping
from typing import Any

from krepro.common import Json
from krepro.worker.errors import BuildError, RefusedError, UnsupportedError
from krepro.worker.spec import instantiate, resolve_annotation, restore_text_cells, suggest_name

# These builders of rocKE's have a predicate whose name does not follow the usual pattern.
_PREDICATE_ALIASES = {
    "build_unified_attention_2d_tiled": "supports_tiled_2d_spec",
    "build_unified_attention_3d_tiled": "supports_tiled_3d_spec",
    "build_gfx942_4warp_gqa": "supports_gfx942_4warp_gqa_spec",
}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Builder:
    """An op's builder function for one architecture, with its spec class and its predicate."""

    def __init__(self, module: types.ModuleType, name: str, arch: str) -> None:
        function = getattr(module, name, None)
        if not callable(function):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise BuildError(f"the source has no function {name!r}{suggest_name(name, known)}")
        self.function: Callable[..., Any] = function
        self._arch = arch
        self._spec_class = _find_spec_class(module, name)
        self._takes_arch = "arch" in inspect.signature(function).parameters
        self._module = module
        self._name = name

    def restore_text_cells(self, row: Json, cells: Mapping[str, str]) -> Json:
        """Return a table's row, with the cell's original text in each text field of the spec."""
        return restore_text_cells(self._spec_class, row, cells)

    def accept(self, row: Json) -> Any:
        """Return the spec for a row. Raise RefusedError if its class or the predicate rejects it."""
        spec = instantiate(self._spec_class, row)
        self._require_same_arch(spec)
        if self._predicate is not None:
            self._predicate.require(spec, self._arch)
        return spec

    def accept_recorded(self, row: Json) -> Any:
        """Return the spec for a row that a lock records.

        The row was accepted once, so rules that have since become stricter must not prevent its
        rebuild. The predicate still runs, as it did in the first compile, but its verdict is ignored.
        """
        spec = instantiate(self._spec_class, row, strict=False)
        with contextlib.suppress(Exception):
            if self._predicate is not None:
                self._predicate.require(spec, self._arch)
        return spec

    def _require_same_arch(self, spec: Any) -> None:
        """Refuse a spec for another architecture, if only the spec tells the builder which one."""
        named = getattr(spec, "arch", None)
        if not self._takes_arch and isinstance(named, str) and named != self._arch:
            raise RefusedError(
                f"{self._name} takes no `arch`, and its spec has the arch {named}; "
                f"give the rows for {self._arch} the field `arch: {self._arch}`"
            )

    @functools.cached_property
    def _predicate(self) -> "_Predicate | None":
        return _find_predicate(self._module, self._name, self._spec_class)

    def build(self, spec: Any) -> Any:
        """Call the builder, and return its result."""
        keywords = {"arch": self._arch} if self._takes_arch else {}
        try:
            return self.function(spec, **keywords)
        except NotImplementedError as error:
            raise BuildError(f"the builder does not support {self._arch}: {error}") from error


def spec_to_json(spec: Any) -> Json:
    """Return all fields of a spec, including the defaults, as JSON values."""
    return {field.name: _to_json(getattr(spec, field.name)) for field in dataclasses.fields(spec)}


def _to_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return spec_to_json(value)
    if isinstance(value, enum.Enum):
        return _to_json(value.value)
    if isinstance(value, tuple | list):  # No row can set a sequence, but a default can be one.
        return [_to_json(item) for item in value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise BuildError(f"a spec field holds a {type(value).__name__}; use numbers or text")


def _find_spec_class(module: types.ModuleType, builder: str) -> type:
    """Check a builder's signature, and return the dataclass that its spec is annotated with."""
    function = getattr(module, builder)
    parameters = inspect.signature(function).parameters
    others = [parameter for name, parameter in parameters.items() if name != "arch"]
    if len(others) != 1 or others[0].kind in (*_VARIADIC, inspect.Parameter.KEYWORD_ONLY):
        raise BuildError(f"{builder} must take exactly (spec, arch) or (spec)")
    annotation = resolve_annotation(others[0].annotation, _globals_of(function, module))
    if not (isinstance(annotation, type) and dataclasses.is_dataclass(annotation)):
        raise BuildError(f"annotate {others[0].name!r} of {builder} with a dataclass")
    return annotation


def _globals_of(function: Any, module: types.ModuleType) -> dict[str, Any]:
    """Return the namespace of a callable's annotations, which may not be that of `module`."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _globals_of(function.func, module)
    for candidate in (function, type(function).__call__):
        if hasattr(candidate, "__globals__"):
            return dict(candidate.__globals__)
    return vars(module)


@dataclasses.dataclass(frozen=True)
class _Predicate:
    """An op's function that says whether the builder supports a spec."""

    name: str
    function: Callable[..., Any]
    spec_parameter: inspect.Parameter

    def require(self, spec: Any, arch: str) -> None:
        """Raise UnsupportedError if the predicate rejects the spec."""
        parameters = inspect.signature(self.function).parameters
        keywords = {"arch": arch} if "arch" in parameters else {}
        spec_is_first = next(iter(parameters)) == self.spec_parameter.name
        if spec_is_first and self.spec_parameter.kind is not inspect.Parameter.KEYWORD_ONLY:
            verdict = self.function(spec, **keywords)
        else:
            verdict = self.function(**{self.spec_parameter.name: spec}, **keywords)
        supported, reason = verdict if isinstance(verdict, tuple | list) else (verdict, "")
        if isinstance(supported, str):
            raise RefusedError(f"{self.name} returned text; return a bool, or (bool, reason)")
        if not supported:
            # A lock stores this text as the reason of a skipped row.
            raise UnsupportedError(reason or f"{self.name} returned False")


def _find_predicate(module: types.ModuleType, builder: str, spec_class: type) -> _Predicate | None:
    """Return the first function of the source that can serve as the builder's predicate, or None.

    A function that is named after the builder (`supports_x` for `build_x`) comes first, and needs no
    annotation. Then come the `is_valid*` functions, in the order of their definition. If only a
    function of the first kind exists and its signature is wrong, that is an error.
    """
    own_names = [_PREDICATE_ALIASES.get(builder, ""), "supports" + builder.removeprefix("build")]
    generic_names = [name for name in vars(module) if name.startswith("is_valid")]
    unusable_name = None
    for name in (*own_names, *generic_names):
        function: Any = getattr(module, name, None)
        # `functools.cache` would fail on a spec that is not hashable, so bypass the cache.
        while hasattr(function, "cache_info"):
            function = function.__wrapped__
        if not callable(function):
            continue
        if parameter := _find_spec_parameter(function, module, spec_class, name in own_names):
            return _Predicate(name, function, parameter)
        if name in own_names:
            unusable_name = name
    if unusable_name:
        raise BuildError(
            f"{unusable_name} must take (spec) or (spec, arch), where spec is a "
            f"{spec_class.__name__}; otherwise krepro cannot validate rows with it"
        )
    return None


def _find_spec_parameter(
    function: Any, module: types.ModuleType, spec_class: type, is_named_after_builder: bool
) -> inspect.Parameter | None:
    """Return the parameter that takes the spec, or None if the function cannot be a predicate."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in functions have no signature.
        return None
    parameters = [value for name, value in signature.parameters.items() if name != "arch"]
    if not parameters:
        return None
    first, *others = parameters
    if not _takes_spec(first, _globals_of(function, module), spec_class, is_named_after_builder):
        return None
    if any(other.default is other.empty and other.kind not in _VARIADIC for other in others):
        return None
    return first


def _takes_spec(
    parameter: inspect.Parameter,
    namespace: dict[str, Any],
    spec_class: type,
    is_named_after_builder: bool,
) -> bool:
    """Return whether a parameter is meant for the spec, judging by its annotation if possible."""
    annotation = resolve_annotation(parameter.annotation, namespace)
    if isinstance(annotation, type) and annotation not in (parameter.empty, Any):
        with contextlib.suppress(TypeError):  # `issubclass` rejects a Protocol.
            return issubclass(spec_class, annotation)
    if annotation is Any and isinstance(parameter.annotation, str):
        # The source imports the class only for a type checker, so we can compare only its name.
        class_name = parameter.annotation.strip("'\"").rpartition(".")[2]
        if any(base.__name__ == class_name for base in spec_class.__mro__):
            return True
    can_receive_spec = parameter.kind is not parameter.KEYWORD_ONLY or parameter.name == "spec"
    return is_named_after_builder and can_receive_spec
