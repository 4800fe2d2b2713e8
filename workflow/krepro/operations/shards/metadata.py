"""The fields by which hipDNN tells an op's kernels apart, and each object's values of them."""

from collections.abc import Iterable, Iterator
from typing import Any

from krepro.common import Json
from krepro.errors import KreproError
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.spelling import suggest

_TYPE_NAMES = {bool: "bool", int: "int", float: "float", str: "string"}
_READ_AT_RUN_TIME = {"bool": False, "int": 0, "float": 0.0, "string": ""}


def field_types(op: Op, objects: Iterable[BuiltObject]) -> dict[str, str]:
    """Every field that any object has, in the descriptors' order, with hipDNN's name for its type."""
    seen: dict[str, set[type]] = {}
    for built in objects:
        for name, value in _values(op, built).items():
            seen.setdefault(name, set()).add(type(value))
    leading = [name for name in op.producer.leading_fields if name in seen]
    others = [name for name in seen if name not in leading]
    types = {name: _type_name(op, name, seen[name]) for name in leading + others}
    for name in (*op.engine.knobs, *op.engine.defaults):
        if name not in types:
            raise KreproError(f"{op.file}: engine: no field {name!r}; {suggest(name, types)}")
    return types


def metadata_of(op: Op, built: BuiltObject, types: dict[str, str]) -> Json:
    """A field that is null, or that this object lacks, is read at run time."""
    values = _values(op, built)
    metadata = {}
    for name, kind in types.items():
        value = values.get(name)
        metadata[name] = _READ_AT_RUN_TIME[kind] if value is None else value
    return metadata


def _type_name(op: Op, field: str, seen: set[type]) -> str:
    kinds = seen - {type(None)}
    if not kinds:
        return "int"
    if kinds == {int, float}:
        return "float"
    if len(kinds) > 1 or not kinds <= _TYPE_NAMES.keys():
        names = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise KreproError(f"{op.file}: the field {field} holds {names}; use one scalar type")
    return _TYPE_NAMES[kinds.pop()]


def _values(op: Op, built: BuiltObject) -> Json:
    """The spec, and the symbol of each kernel but the first."""
    is_nested = dict in map(type, built.spec.values())
    values = dict(_flattened(built.spec) if is_nested else built.spec)
    for kernel, declared in zip(built.kernels[1:], op.contract.kernels[1:], strict=False):
        values[f"{declared.role}_symbol"] = kernel.symbol
    return values


def _flattened(spec: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in spec.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}_")
        else:
            yield prefix + name, value
