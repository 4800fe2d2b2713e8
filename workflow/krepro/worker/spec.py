"""Read a row's values into an op's spec class."""

import dataclasses
import difflib
import inspect
import sys
import types
import typing
from collections.abc import Mapping
from typing import Any

from krepro.common import Json
from krepro.common.cells import is_ambiguous_number
from krepro.worker.errors import RefusedError

_BOOLEAN_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


def instantiate(spec_class: type, row: Json, *, strict: bool = True) -> Any:
    """Unless `strict`, a scalar of another type than its field's is passed on as it is."""
    declared = {field.name: field for field in dataclasses.fields(spec_class) if field.init}
    for key in row:
        if key not in declared:
            raise RefusedError(
                f"{spec_class.__name__} has no field {key!r}{suggestion(key, list(declared))}"
            )
    for name, field in declared.items():
        if name not in row and field.default is field.default_factory is dataclasses.MISSING:
            raise RefusedError(f"{spec_class.__name__} needs a value for {name!r}")
    hints = _field_types(spec_class)
    values = {key: _convert(key, hints[key], value, strict) for key, value in row.items()}
    return spec_class(**values)


def with_text(spec_class: type, row: Json, cells: Mapping[str, str]) -> Json:
    """A table has no types, so a cell that looks like a number or a null is text in a text field."""
    hints = _field_types(spec_class)
    values = dict(row)
    for key, text in cells.items():
        options = _options(hints.get(key))
        if values[key] is None and types.NoneType in options:
            continue
        if str in options or any(text in typing.get_args(option) for option in options):
            values[key] = text
        elif float not in options:
            require_plain_number(key, text, values[key])
    return values


def require_plain_number(key: str, text: str, value: Any) -> None:
    if is_ambiguous_number(text):
        raise RefusedError(f"{key} is {text}, which may mean {value} or {value}000; write which")


def suggestion(word: str, known: list[str]) -> str:
    if twin := next((name for name in known if name.lower() == word.lower()), None):
        return f", but {twin!r}, which is in another letter case; spell it that way"
    close = difflib.get_close_matches(word, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else f"; it has {', '.join(known) or 'none'}"


def resolve(annotation: Any, names: dict[str, Any]) -> Any:
    """The type that one annotation means, or `Any` if only a type checker can tell."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        # With locals of its own, `typing` reuses no answer that it found in another module.
        return typing.get_type_hints(holder, names, {})["value"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Any


def _field_types(spec_class: type) -> dict[str, Any]:
    """Each is resolved alone, so that one unknown name costs no other field its type."""
    hints = {}
    for base in reversed(spec_class.__mro__):
        module = sys.modules.get(base.__module__)
        names = {**vars(base), **getattr(module, "__dict__", {})}
        for name, annotation in inspect.get_annotations(base).items():
            hints[name] = resolve(annotation, names)
    return hints


def _options(hint: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _convert(key: str, hint: Any, value: Any, strict: bool) -> Any:
    origin = typing.get_origin(hint)
    options = typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        present = [option for option in options if option is not types.NoneType]
        if len(present) != 1:
            raise RefusedError(f"{key} is a union of several types, which a spec cannot hold")
        return None if value is None else _convert(key, present[0], value, strict)
    if origin is typing.Literal:
        # Python takes True and 1.0 for 1.
        is_alien = isinstance(value, bool | float) and type(value) not in map(type, options)
        if value not in options or (strict and is_alien):
            raise RefusedError(f"{key} is {value!r}; use one of {', '.join(map(repr, options))}")
        return value
    if (origin or hint) in (list, tuple):
        raise RefusedError(f"{key} is a list or tuple, which a row cannot set")
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if not isinstance(value, dict):
            raise RefusedError(f"{key} needs a mapping of {hint.__name__}'s fields")
        return instantiate(hint, value, strict=strict)
    value = _follow_type(key, hint, value)
    if strict and hint in (bool, int, float, str) and type(value) is not hint:
        message = f"{key} must be one {hint.__name__}, not {value!r}"
        if value is None:
            message += f"; to allow null, make the field `{hint.__name__} | None`"
        raise RefusedError(message)
    return value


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
