"""Validates `op.yaml` and `params.yaml` against their JSON Schemas, naming the line of an error.

The files in `schemas/` hold the keys that all producers share, and each producer adds its own. The
validator implements only the keywords that these schemas use. A test also runs them through
`jsonschema`.

A key's `description` appears in the manual and in an editor's tooltip. It is also the end of the
error for a missing key or a failed `pattern`, so it must say what the pattern allows.
"""

import functools
import json
import re
from pathlib import Path
from typing import NamedTuple

from krepro.common import Json
from krepro.formats.yaml_text import Node
from krepro.model.spelling import suggest
from krepro.producers import PRODUCERS
from krepro.producers.declaration import Library, relative_path

_FOLDER = Path(__file__).with_name("schemas")
_SYNONYMS = {"rows": "instances"}  # the manual's word for a key that is spelt differently
_LIBRARY_SCHEMA = {
    "type": "object",
    "additionalProperties": False,
    "required": ["path", "sha256"],
    "properties": {
        "path": {
            "description": (
                "The library's file or folder, absolute or relative to the workspace's root. "
                "`~` and `$VARIABLES` are expanded. The path is not recorded, so it may differ "
                "between machines."
            ),
            "type": "string",
        },
        "sha256": {
            "description": (
                "The digest that the library must have: 64 hexadecimal digits, as "
                "`krepro toolchain digest PATH` prints them. Required."
            ),
            "type": "string",
            "pattern": "^[0-9a-fA-F]{64}$",
        },
    },
}
_PACKAGES = relative_path(
    "In place of `path`: the file that lists the packages which `krepro toolchain install` unpacks, "
    "from the workspace's root."
)


class _Type(NamedTuple):
    """The Python classes of a JSON Schema type, and its name in messages."""

    classes: tuple[type, ...]
    label: str


_TYPES = {
    "object": _Type((dict,), "a mapping"),
    "array": _Type((list,), "a list"),
    "string": _Type((str,), "text"),
    "integer": _Type((int,), "a whole number"),
    "number": _Type((int, float), "a number"),
    "boolean": _Type((bool,), "true or false"),
    "null": _Type((type(None),), "null"),
}


def validate(document: Node, name: str) -> None:
    """Raise FormatError at the first place where a document breaks the schema `op` or `params`."""
    _validate(document, published(name), published(name), "")


def validate_row(row: Node) -> None:
    """Raise FormatError if a row of a table breaks the rules for a row in op.yaml."""
    schema = published("op")
    rule = schema["$defs"]["row"]
    # A row's rule says nothing of the spec's fields, which are all that most tables have.
    if not rule["properties"].keys().isdisjoint(row.value):
        _validate(row, rule, schema, "")


@functools.cache
def published(name: str) -> Json:
    """Return the complete schema `op` or `params`, with the keys that the producers add."""
    schema: Json = json.loads((_FOLDER / f"{name}.schema.json").read_bytes())
    keys = schema["properties"]
    toolchain_keys = keys["toolchain"]["properties"]
    for producer in PRODUCERS.values():
        for library in producer.libraries:
            _add_key(toolchain_keys, library.key, _schema_of_library(library))
        for option in producer.options:
            _add_key(toolchain_keys, option.key, option.schema)
        if name == "op":
            keys["producer"].setdefault("enum", []).append(producer.name)
            for key, rule in producer.keys.items():
                _add_key(keys, key, rule)
    return schema


def _schema_of_library(library: Library) -> Json:
    schema: Json = {"description": library.description} | _LIBRARY_SCHEMA
    if library.has_packages:
        properties = schema["properties"] | {"packages": _PACKAGES}
        either = [{"required": ["path"]}, {"required": ["packages"]}]
        schema |= {"required": ["sha256"], "oneOf": either, "properties": properties}
    return schema


def _add_key(keys: Json, key: str, rule: Json) -> None:
    """Add a key to a schema. Several producers may declare it, but only with the same rule."""
    if keys.setdefault(key, rule) != rule:
        raise ValueError(f"the key {key!r} is declared twice, with two schemas")


def _validate(node: Node, rule: Json, schema: Json, key: str) -> None:
    """Check a node against one rule of `schema`. `key` is the node's dotted name, for messages."""
    if "$ref" in rule:
        rule = schema["$defs"][rule["$ref"].rpartition("/")[2]]
    value = node.value
    subject = key or "the file"
    if "type" in rule:
        _validate_type(node, rule["type"], subject)
    if "enum" in rule and value not in rule["enum"]:
        choices = map(str, rule["enum"])
        raise node.error(f"{subject} cannot be {value!r}; {suggest(str(value), choices)}")
    if isinstance(value, str) and not re.search(rule.get("pattern", ""), value):
        raise node.error(f"{subject} cannot be {value!r}. {rule.get('description', '')}")
    if type(value) in (int, float):
        if value < rule.get("minimum", value):
            raise node.error(f"{subject} must be at least {rule['minimum']}")
        if value > rule.get("maximum", value):
            raise node.error(f"{subject} must be at most {rule['maximum']}")
    if isinstance(value, list):
        if len(value) < rule.get("minItems", 0):
            raise node.error(f"{subject} is empty; give it at least one item")
        for item in value:
            _validate(item, rule.get("items", {}), schema, key)
    if isinstance(value, dict):
        _validate_mapping(node, rule, schema, key)


def _validate_type(node: Node, allowed: str | list[str], subject: str) -> None:
    kinds = [allowed] if isinstance(allowed, str) else allowed
    if any(type(node.value) in _TYPES[kind].classes for kind in kinds):
        return
    wanted = " or ".join(_TYPES[kind].label for kind in kinds)
    message = f"{subject} must be {wanted}, not {json.dumps(node.plain())[:60]}"
    if kinds == ["string"] and node.value is not None:
        message += "; put it in quotes"
    raise node.error(message)


def _validate_mapping(node: Node, rule: Json, schema: Json, key: str) -> None:
    known = rule.get("properties", {})
    prefix = f"{key}." if key else ""
    for name, item in node.value.items():
        if any(re.search(pattern, name) for pattern in rule.get("patternProperties", ())):
            continue
        item_rule = known.get(name, rule.get("additionalProperties", {}))
        if item_rule is False:
            meant = _SYNONYMS.get(name, name)
            advice = f"did you mean {meant!r}?" if meant in known else suggest(name, known)
            raise item.error(f"unknown key {prefix + name!r}; {advice}")
        _validate(item, item_rule, schema, prefix + name)
    for name in rule.get("required", ()):
        if name not in node.value:
            raise node.error(f"add the key {prefix + name!r}. {known[name].get('description', '')}")
    alternatives = [choice["required"][0] for choice in rule.get("oneOf", ())]
    if alternatives and len(node.value.keys() & alternatives) != 1:
        raise node.error(f"{key} needs exactly one of the keys {' and '.join(alternatives)}")
