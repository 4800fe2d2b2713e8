"""Convert a row's values into an instance of an op's spec class."""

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
    """Return an instance of the spec class for a row. Raise RefusedError if the row does not fit.

    If `strict` is False, a scalar whose type differs from its field's type is passed on unchanged.
    """
    declared = {field.name: field for field in dataclasses.fields(spec_class) if field.init}
    for key in row:
        if key not in declared:
            raise RefusedError(
                f"{spec_class.__name__} has no field {key!r}{suggest_name(key, list(declared))}"
            )
    for name, field in declared.items():
        is_required = field.default is field.default_factory is dataclasses.MISSING
        if is_required and name not in row:
            raise RefusedError(f"{spec_class.__name__} needs a value for {name!r}")
    hints = _field_types(spec_class)
    values = {key: _convert(key, hints[key], value, strict) for key, value in row.items()}
    return spec_class(**values)


def restore_text_cells(spec_class: type, row: Json, cells: Mapping[str, str]) -> Json:
    """Return a table's row, with the cell's original text in each text field of the spec class.

    A table has no types, so its reader may have taken such a cell for a number or a null.
    """
    hints = _field_types(spec_class)
    values = dict(row)
    for key, text in cells.items():
        options = _union_members(hints.get(key))
        if values[key] is None and types.NoneType in options:
            continue
        if str in options or any(text in typing.get_args(option) for option in options):
            values[key] = text
        elif float not in options:
            require_plain_number(key, text, values[key])
    return values


def require_plain_number(key: str, text: str, value: Any) -> None:
    """Refuse a cell such as `4.000`, which means different numbers in different locales."""
    if is_ambiguous_number(text):
        raise RefusedError(
            f"{key} is {text}, which may mean {value} or {value}000; write the one that you mean"
        )


def suggest_name(word: str, known: list[str]) -> str:
    """Return the end of a message about an unknown name, which points to a known name."""
    for name in known:
        if name.lower() == word.lower():
            return f", but it has {name!r} in another letter case; spell it that way"
    if close_matches := difflib.get_close_matches(word, known, n=1):
        return f"; did you mean {close_matches[0]!r}?"
    return f"; it has {', '.join(known) or 'none'}"


def resolve_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Return the type that an annotation stands for, or `Any` if only a type checker can tell."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        # Separate locals keep `typing` from reusing a result that it cached for another module.
        return typing.get_type_hints(holder, namespace, {})["value"]
    except (NameError, AttributeError, TypeError, SyntaxError):
        return Any


def _field_types(spec_class: type) -> dict[str, Any]:
    """Return the type of each field of a spec class.

    Each annotation is resolved separately, so that an unknown name affects only its own field.
    """
    hints = {}
    for base in reversed(spec_class.__mro__):
        module = sys.modules.get(base.__module__)
        namespace = {**vars(base), **getattr(module, "__dict__", {})}
        for name, annotation in inspect.get_annotations(base).items():
            hints[name] = resolve_annotation(annotation, namespace)
    return hints


def _union_members(hint: Any) -> tuple[Any, ...]:
    """Return the members of a union, or else the type itself."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    return typing.get_args(hint) if is_union else (hint,)


def _convert(key: str, hint: Any, value: Any, strict: bool) -> Any:
    """Return a row's value as the type of its field. Raise RefusedError if it does not fit."""
    origin = typing.get_origin(hint)
    options = typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        non_null = [option for option in options if option is not types.NoneType]
        if len(non_null) != 1:
            raise RefusedError(f"{key} is a union of several types, which a spec cannot hold")
        return None if value is None else _convert(key, non_null[0], value, strict)
    if origin is typing.Literal:
        # True and 1.0 are equal to 1 in Python, so the type has to be compared too.
        has_wrong_type = isinstance(value, bool | float) and type(value) not in map(type, options)
        if value not in options or (strict and has_wrong_type):
            raise RefusedError(f"{key} is {value!r}; use one of {', '.join(map(repr, options))}")
        return value
    if (origin or hint) in (list, tuple):
        raise RefusedError(f"{key} is a list or tuple, which a row cannot set")
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        if not isinstance(value, dict):
            raise RefusedError(f"{key} needs a mapping of {hint.__name__}'s fields")
        return instantiate(hint, value, strict=strict)
    value = _coerce_scalar(key, hint, value)
    if strict and hint in (bool, int, float, str) and type(value) is not hint:
        message = f"{key} must be of type {hint.__name__}, not {value!r}"
        if value is None:
            message += f"; to allow null, make the field `{hint.__name__} | None`"
        raise RefusedError(message)
    return value


def _coerce_scalar(key: str, hint: Any, value: Any) -> Any:
    """Return a value that YAML or a table left ambiguous as its field's type, and others unchanged."""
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
            raise RefusedError(f"{key} must be of type {hint.__name__}, not {value!r}") from None
    return value
