"""rocKE's builder contract, which FlyDSL ops share: `build(spec, arch)` and a support predicate."""

import dataclasses
import difflib
import enum
import inspect
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

from krepro.worker.protocol import BuildError, Json, RefusedError

_PREDICATE_ALIASES = {
    "build_unified_attention_2d_tiled": "supports_tiled_2d_spec",
    "build_unified_attention_3d_tiled": "supports_tiled_3d_spec",
    "build_gfx942_4warp_gqa": "supports_gfx942_4warp_gqa_spec",
}
_BOOLEAN_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Builder:
    def __init__(self, module: types.ModuleType, name: str, arch: str) -> None:
        function = getattr(module, name, None)
        if not callable(function):
            known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            raise BuildError(f"the source has no function {name!r}{_suggestion(name, known)}")
        self._function: Callable[..., Any] = function
        self._arch = arch
        self._spec_class = _spec_class(function)
        self._predicate = next(_predicates(module, name, self._spec_class), None)

    def accept(self, fields: Json) -> Any:
        """The spec object for a row, if the spec class and the predicate both take it."""
        spec = _instantiate(self._spec_class, fields)
        if self._predicate is not None:
            takes_arch = "arch" in inspect.signature(self._predicate).parameters
            verdict = self._predicate(spec, **({"arch": self._arch} if takes_arch else {}))
            supported, reason = verdict if isinstance(verdict, tuple) else (verdict, "")
            if not supported:
                raise RefusedError(reason or f"{self._predicate.__name__} returned False")
        return spec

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
        if value is None or isinstance(value, bool | int | float | str):
            return value
        raise BuildError(f"a spec field holds a {type(value).__name__}; use numbers or text")

    return {field.name: plain(getattr(spec, field.name)) for field in dataclasses.fields(spec)}


def _spec_class(function: Callable[..., Any]) -> type:
    parameters = inspect.signature(function).parameters
    others = [parameter for name, parameter in parameters.items() if name != "arch"]
    if (
        "arch" not in parameters
        or len(others) != 1
        or others[0].kind in (*_VARIADIC, inspect.Parameter.KEYWORD_ONLY)
    ):
        raise BuildError(f"{function.__name__} must take exactly (spec, arch)")
    annotation = typing.get_type_hints(function).get(others[0].name)
    if not (isinstance(annotation, type) and dataclasses.is_dataclass(annotation)):
        raise BuildError(f"annotate {others[0].name!r} of {function.__name__} with a dataclass")
    return annotation


def _predicates(
    module: types.ModuleType, builder: str, spec_class: type
) -> Iterator[Callable[..., Any]]:
    names = [
        _PREDICATE_ALIASES.get(builder, ""),
        "supports" + builder.removeprefix("build"),
        *sorted(name for name in vars(module) if name.startswith("is_valid")),
    ]
    for name in names:
        candidate = getattr(module, name, None)
        if not inspect.isfunction(candidate):
            continue
        parameters = list(inspect.signature(candidate).parameters.values())
        annotation = parameters and typing.get_type_hints(candidate).get(parameters[0].name)
        needs_more = any(
            p.name != "arch" and p.default is p.empty and p.kind not in _VARIADIC
            for p in parameters[1:]
        )
        if isinstance(annotation, type) and issubclass(spec_class, annotation) and not needs_more:
            yield candidate


def _instantiate(spec_class: type, fields: Json) -> Any:
    declared = {field.name: field for field in dataclasses.fields(spec_class) if field.init}
    for key in fields:
        if key not in declared:
            raise RefusedError(
                f"{spec_class.__name__} has no field {key!r}{_suggestion(key, list(declared))}"
            )
    for name, field in declared.items():
        if name not in fields and field.default is field.default_factory is dataclasses.MISSING:
            raise RefusedError(f"{spec_class.__name__} needs a value for {name!r}")
    hints = typing.get_type_hints(spec_class)
    return spec_class(**{key: _convert(key, hints[key], value) for key, value in fields.items()})


def _convert(key: str, hint: Any, value: Any) -> Any:
    origin, options = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        present = [option for option in options if option is not types.NoneType]
        if len(present) != 1:
            raise RefusedError(f"{key} is a union of several types, which a spec cannot hold")
        return None if value is None else _convert(key, present[0], value)
    if origin is typing.Literal:
        if value not in options:
            raise RefusedError(f"{key} is {value!r}; use one of {', '.join(map(repr, options))}")
        return value
    if (origin or hint) in (list, tuple):
        raise RefusedError(f"{key} is a list or tuple, which a spec cannot hold")
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if not isinstance(value, dict):
            raise RefusedError(f"{key} needs a mapping of {hint.__name__}'s fields")
        return _instantiate(hint, value)
    return _follow_type(key, hint, value)


def _follow_type(key: str, hint: Any, value: Any) -> Any:
    """Read a value that YAML or a table left ambiguous as the field's type. Others pass as is."""
    if hint is str and isinstance(value, bool | int | float):
        raise RefusedError(f"{key} is text, but was read as {value!r}; put it in quotes")
    if hint is float and type(value) is int:
        return float(value)
    if hint is bool and value in (0, 1):
        return bool(value)
    if hint in (bool, int, float) and isinstance(value, str):
        try:
            return _BOOLEAN_WORDS[value.lower()] if hint is bool else hint(value)
        except (KeyError, ValueError):
            raise RefusedError(f"{key} must be one {hint.__name__}, not {value!r}") from None
    return value


def _suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; it has {', '.join(known) or 'none'}"
