"""Derive the metadata fields by which hipDNN tells an op's kernels apart, and their values."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from krepro.common import Json
from krepro.errors import KreproError
from krepro.formats.descriptor_rules import FIELD_TYPES
from krepro.formats.yaml_text import key_text
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.shipping import FieldRule
from krepro.model.spelling import suggest

FEATURES = "target_features"
_TYPE_NAMES = {bool: "bool", int: "int", float: "float", str: "string", list: "int_list"}
# For each type, the value that stands for a field which the kernel reads at run time.
_READ_AT_RUN_TIME: Json = {"bool": False, "int": 0, "float": 0.0, "string": "", "int_list": []}


class Metadata:
    """An op's metadata schema: the fields of its specs, as changed by `descriptors.fields`."""

    def __init__(
        self,
        op: Op,
        rules: Mapping[str, FieldRule],
        objects: Iterable[BuiltObject],
        *,
        version: int,
    ) -> None:
        self._op = op
        self._rules = rules
        self._version = version
        self._objects = list(objects)
        self._sources = {self.source_of(name) for name in rules}
        self._renamed = {rule.source for rule in rules.values()} - rules.keys()
        # hipDNN's name for each field's type, in the order that the descriptors have.
        self.types = self._infer_types(self._objects)

    def for_object(self, built: BuiltObject) -> Json:
        """Return an object's metadata. A field that is null or absent counts as read at run time."""
        values = self._values(built)
        metadata = {}
        for name, kind in self.types.items():
            value = values.get(name)
            metadata[name] = _READ_AT_RUN_TIME[kind] if value is None else value
        return metadata

    def source_of(self, name: str) -> str | None:
        """Return the spec's field that a metadata field comes from, or None for a constant."""
        rule = self._rules.get(name)
        if rule is None:
            return name
        if rule.constant is not None:
            return None
        return rule.source or name

    def vocabulary(self, name: str) -> Json:
        """Return the translations of a field's values, or nothing if it has none.

        Upstream takes them for all the values that the field may have. So from version 3 on, they
        include the values that `translate` leaves as they are.
        """
        rule = self._rules.get(name)
        if rule is None or not rule.translations:
            return {}
        vocabulary = dict(rule.translations)
        if self._version >= 3:
            for built in self._objects:
                value = self._recorded(built).get(rule.source or name)
                if value is not None and key_text(value) not in vocabulary:
                    vocabulary[key_text(value)] = _convert(name, value, rule)
        return vocabulary

    def _infer_types(self, objects: list[BuiltObject]) -> dict[str, str]:
        self._require_sources(objects)
        seen: dict[str, set[type]] = {}
        for built in objects:
            for name, value in self._values(built).items():
                seen.setdefault(name, set()).add(type(value))
        leading = [name for name in self._op.producer.leading_fields if name in seen]
        others = [name for name in seen if name not in leading]
        types = {name: self._type_of(name, seen[name]) for name in leading + others}
        for name in (*self._op.engine.knobs, *self._op.engine.defaults):
            if name not in types:
                raise KreproError(
                    f"{self._op.file}: engine: no field {name!r}; {suggest(name, types)}"
                )
        return types

    def _require_sources(self, objects: list[BuiltObject]) -> None:
        """Refuse a rule that reads a field which no object has."""
        if not self._rules:
            return
        known: set[str] = set()
        for built in objects:
            known.update(self._recorded(built))
        for name, rule in self._rules.items():
            source = self.source_of(name)
            if source is not None and source not in known:
                raise KreproError(
                    f"{rule.place}: no object has a field {source!r}; {suggest(source, known)}"
                )

    def _type_of(self, name: str, seen: set[type]) -> str:
        """Return a field's declared type, or else the type that fits all its values."""
        if name in self._rules and (declared_type := self._rules[name].type):
            return declared_type
        kinds = seen - {type(None)}
        if not kinds:
            return "int"
        if kinds == {int, float}:
            return "float"
        if len(kinds) > 1 or not kinds <= _TYPE_NAMES.keys():
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise KreproError(
                f"{self._op.file}: the field {name} holds {names}; "
                "use one type, or give it a `type` under descriptors.fields"
            )
        return _TYPE_NAMES[kinds.pop()]

    def _values(self, built: BuiltObject) -> Json:
        """Return an object's recorded values, after the rules of `descriptors.fields`."""
        recorded = self._recorded(built)
        if not self._rules:
            return recorded
        values = {name: value for name, value in recorded.items() if name not in self._renamed}
        for name, rule in self._rules.items():
            if rule.is_dropped:
                values.pop(name, None)
            elif rule.constant is not None:
                values[name] = _convert(name, rule.constant, rule)
            else:
                value = recorded.get(rule.source or name)
                values[name] = _convert(name, rule.translations.get(key_text(value), value), rule)
        return values

    def _recorded(self, built: BuiltObject) -> Json:
        """Return an object's flattened spec, its later kernels' symbols and its target features."""
        is_plain = {dict, list}.isdisjoint(map(type, built.spec.values()))
        values = dict(built.spec if is_plain else _flatten(built.spec))
        for kernel, declared in zip(built.kernels[1:], self._op.contract.kernels[1:], strict=False):
            values[f"{declared.role}_symbol"] = kernel.symbol
        if built.features and self._version >= 2:
            values[FEATURES] = ",".join(built.features)
        if self._rules:
            for name, value in self._optional_values(built):
                if name in self._sources:
                    values.setdefault(name, value)
        return values

    def _optional_values(self, built: BuiltObject) -> Iterator[tuple[str, Any]]:
        """Yield the facts about an object that become metadata only if a rule reads them."""
        for kernel, declared in zip(built.kernels[1:], self._op.contract.kernels[1:], strict=False):
            signature = [argument.to_json() for argument in kernel.arguments]
            yield f"{declared.role}_signature", json.dumps(signature, separators=(",", ":"))
        launches = built.launches_of(built.kernels[0])
        if launches and isinstance(launches[0].dynamic_lds, int):
            yield "dynamic_lds", launches[0].dynamic_lds


def _convert(name: str, value: Any, rule: FieldRule) -> Any:
    """Convert a value to the type that its rule declares.

    A bool becomes 0 or 1 for an `int` field, as upstream does it. Nothing is ever rounded.
    """
    if value is None or rule.type is None:
        return value
    if rule.type == "string" and not isinstance(value, list):
        return key_text(value)
    if rule.type == "int" and type(value) is bool:
        return int(value)
    if rule.type == "bool" and type(value) is int and value in (0, 1):
        return bool(value)
    if not FIELD_TYPES[rule.type](value):
        raise KreproError(
            f"{rule.place}: {name} is {value!r}, which is not of type {rule.type}; `translate` it"
        )
    return value


def _flatten(spec: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a spec's fields as hipDNN can hold them: not nested, and with lists only of integers."""
    for name, value in spec.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{name}_")
        elif isinstance(value, list) and not FIELD_TYPES["int_list"](value):
            yield prefix + name, json.dumps(value)
        else:
            yield prefix + name, value
