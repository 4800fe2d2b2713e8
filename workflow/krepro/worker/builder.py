"""rocKE's builder contract, which FlyDSL ops share: `build(spec, arch)` and a support predicate."""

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
from krepro.worker.spec import instantiate, resolve, suggestion, with_text

_PREDICATE_ALIASES = {
    "build_unified_attention_2d_tiled": "supports_tiled_2d_spec",
    "build_unified_attention_3d_tiled": "supports_tiled_3d_spec",
    "build_gfx942_4warp_gqa": "supports_gfx942_4warp_gqa_spec",
}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Builder:
    """An op's builder function, with its spec class and its predicate."""

    def __init__(self, module: types.ModuleType, name: str, arch: str) -> None:
        function = getattr(module, name, None)
        if not callable(function):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise BuildError(f"the source has no function {name!r}{suggestion(name, known)}")
        self._function: Callable[..., Any] = function
        self._arch = arch
        self._spec_class = _spec_class(module, name)
        self._module = module
        self._name = name

    def with_text(self, row: Json, cells: Mapping[str, str]) -> Json:
        return with_text(self._spec_class, row, cells)

    def accept(self, row: Json) -> Any:
        """The spec object for a row, if the spec class and the predicate both take it."""
        spec = instantiate(self._spec_class, row)
        if self._predicate is not None:
            self._predicate.require(spec, self._arch)
        return spec

    def recall(self, row: Json) -> Any:
        """The spec object for a row that a lock records. Stricter rules must not bar its rebuild."""
        spec = instantiate(self._spec_class, row, strict=False)
        with contextlib.suppress(Exception):
            if self._predicate is not None:
                self._predicate.require(spec, self._arch)  # it ran before the builder then, too
        return spec

    @functools.cached_property
    def _predicate(self) -> "_Predicate | None":
        return _find_predicate(self._module, self._name, self._spec_class)

    def build(self, spec: Any) -> Any:
        try:
            return self._function(spec, arch=self._arch)
        except NotImplementedError as error:
            raise BuildError(f"the builder does not support {self._arch}: {error}") from error


def completed_fields(spec: Any) -> Json:
    """A spec's fields with its defaults filled in, as JSON values."""

    def plain(value: Any) -> Any:
        if dataclasses.is_dataclass(value):
            return completed_fields(value)
        if isinstance(value, enum.Enum):
            return plain(value.value)
        if isinstance(value, tuple | list):  # a default; no row can set one
            return [plain(item) for item in value]
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise BuildError(f"a spec field holds a {type(value).__name__}; use numbers or text")

    return {field.name: plain(getattr(spec, field.name)) for field in dataclasses.fields(spec)}


def _spec_class(module: types.ModuleType, builder: str) -> type:
    function = getattr(module, builder)
    parameters = inspect.signature(function).parameters
    others = [parameter for name, parameter in parameters.items() if name != "arch"]
    if (
        "arch" not in parameters
        or len(others) != 1
        or others[0].kind in (*_VARIADIC, inspect.Parameter.KEYWORD_ONLY)
    ):
        raise BuildError(f"{builder} must take exactly (spec, arch)")
    annotation = resolve(others[0].annotation, _globals_of(function, module))
    if not (isinstance(annotation, type) and dataclasses.is_dataclass(annotation)):
        raise BuildError(f"annotate {others[0].name!r} of {builder} with a dataclass")
    return annotation


def _globals_of(function: Any, module: types.ModuleType) -> dict[str, Any]:
    """The names that a callable's annotations may use. It may come from another module."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _globals_of(function.func, module)
    for code in (function, type(function).__call__):
        if hasattr(code, "__globals__"):
            return dict(code.__globals__)
    return vars(module)


@dataclasses.dataclass(frozen=True)
class _Predicate:
    name: str
    function: Callable[..., Any]
    spec: inspect.Parameter

    def require(self, spec: Any, arch: str) -> None:
        parameters = inspect.signature(self.function).parameters
        named = {"arch": arch} if "arch" in parameters else {}
        if (
            next(iter(parameters)) == self.spec.name
            and self.spec.kind is not self.spec.KEYWORD_ONLY
        ):
            verdict = self.function(spec, **named)
        else:
            verdict = self.function(**{self.spec.name: spec}, **named)
        supported, reason = verdict if isinstance(verdict, tuple | list) else (verdict, "")
        if isinstance(supported, str):
            raise RefusedError(f"{self.name} returned text; return a bool, or (bool, reason)")
        if not supported:
            raise UnsupportedError(reason or f"{self.name} returned False")


def _find_predicate(module: types.ModuleType, builder: str, spec_class: type) -> _Predicate | None:
    """One that is named after the builder needs no annotation, and is never passed over unsaid."""
    named = [_PREDICATE_ALIASES.get(builder, ""), "supports" + builder.removeprefix("build")]
    others = [name for name in vars(module) if name.startswith("is_valid")]  # as they were defined
    unusable = None
    for name in (*named, *others):
        function: Any = getattr(module, name, None)
        while hasattr(function, "cache_info"):  # a cache could not hold a spec that may change
            function = function.__wrapped__
        if not callable(function):
            continue
        try:
            signature = inspect.signature(function)
        except ValueError:  # some built-in functions have none
            if name in named:
                unusable = name
            continue
        parameters = [p for p in signature.parameters.values() if p.name != "arch"]
        names = _globals_of(function, module)
        if not (parameters and _takes_spec(parameters[0], names, spec_class, name in named)):
            if name in named:
                unusable = name
            continue
        if all(p.default is not p.empty or p.kind in _VARIADIC for p in parameters[1:]):
            return _Predicate(name, function, parameters[0])
        if name in named:
            unusable = name
    if unusable:
        raise BuildError(
            f"{unusable} must take (spec) or (spec, arch), with a {spec_class.__name__} as its spec, "
            "or no row can be put to it"
        )
    return None


def _takes_spec(
    first: inspect.Parameter, names: dict[str, Any], spec_class: type, is_named: bool
) -> bool:
    annotation = resolve(first.annotation, names)
    if isinstance(annotation, type) and annotation not in (first.empty, Any):
        with contextlib.suppress(TypeError):  # a Protocol cannot be asked
            return issubclass(spec_class, annotation)
    if annotation is Any and isinstance(first.annotation, str):
        # Only a type checker imports the class, so its name must do.
        class_name = first.annotation.strip("'\"").rpartition(".")[2]
        if any(base.__name__ == class_name for base in spec_class.__mro__):
            return True
    return is_named and (first.kind is not first.KEYWORD_ONLY or first.name == "spec")
