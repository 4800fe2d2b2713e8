"""Check a decoded result from another machine, before any other code relies on it."""

import functools
import json
import types
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

from krepro.common.inputs import Inputs
from krepro.errors import FormatError

_MAX_JSON_DEPTH = 64

_Check = Callable[[Any], bool]


def require_type(value: object, annotation: Any) -> None:
    """Raise FormatError unless a value has an annotated type, down to its innermost field."""
    if not _check_for(annotation)(value):
        raise FormatError("has a value of the wrong type")


@functools.lru_cache(maxsize=256)  # The objects of an op mostly have the same inputs.
def stays_within(inputs: Inputs, root: Path, repository: Path) -> bool:
    """Return whether each input's path, which starts from `root`, names a place in `repository`."""
    levels_up = len(root.parts) - len(repository.parts)
    for path, _, _ in inputs:
        parts = path.split("/")
        ups = parts.count("..")
        if "" in parts or "\0" in path or ups > max(levels_up, 0) or parts[:ups] != [".."] * ups:
            return False
    return True


@functools.cache
def _check_for(annotation: Any) -> _Check:
    """Return a function that tells whether a value has a type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):
        options = [_check_for(argument) for argument in arguments]
        return lambda value: any(check(value) for check in options)
    if origin is dict:
        return _is_json_object
    if origin is tuple and arguments[-1] is not ...:
        checks = [_check_for(argument) for argument in arguments]
        return lambda value: (
            type(value) is tuple
            and len(value) == len(checks)
            and all(check(item) for check, item in zip(checks, value, strict=True))
        )
    if origin in (tuple, list, frozenset):
        check_item = _check_for(arguments[0])
        return lambda value: type(value) is origin and all(map(check_item, value))
    if hasattr(annotation, "__match_args__"):  # a dataclass or a named tuple
        record: Any = annotation
        # The fields are looked up late, because a class may contain itself.
        return lambda value: (
            type(value) is annotation
            and all(check(getattr(value, name)) for name, check in _field_checks(record))
        )
    if annotation is str:
        return _is_text
    accepted = int | float if annotation is float else annotation
    return lambda value: isinstance(value, accepted)


@functools.cache
def _field_checks(record: Any) -> list[tuple[str, _Check]]:
    return [(name, _check_for(hint)) for name, hint in typing.get_type_hints(record).items()]


def _is_text(value: object) -> bool:
    """Return whether a value is text that UTF-8 can hold, which JSON's lone surrogates are not."""
    if type(value) is not str:
        return False
    return value.isascii() or not any("\ud800" <= character <= "\udfff" for character in value)


def _is_json_object(value: object) -> bool:
    """Return whether a value is a dict that a lock could store."""
    if type(value) is not dict:
        return False
    level: list[Any] = [value]
    for _ in range(_MAX_JSON_DEPTH):
        containers, level = [item for item in level if isinstance(item, dict | list)], []
        if not containers:
            break
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    else:
        return False
    try:
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        return False
    return True
