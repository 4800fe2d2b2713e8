"""Hold a YAML file to its published JSON Schema, with the line and a suggestion for each fault.

Only the keywords that the schemas use are read. A test checks the schemas with `jsonschema` too.
"""

import difflib
import functools
import json
import re
from collections.abc import Iterable
from pathlib import Path

from krepro.common import Json
from krepro.formats.yaml_text import Node

FOLDER = Path(__file__).with_name("schemas")
_TYPES = {
    "object": ((dict,), "a mapping"),
    "array": ((list,), "a list"),
    "string": ((str,), "text"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "boolean": ((bool,), "true or false"),
    "null": ((type(None),), "null"),
}


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    guess = f"did you mean {close[0]!r}? " if close else ""
    return f"{guess}Known: {', '.join(names) or 'none'}"


def validate(document: Node, name: str) -> None:
    _validate(document, _load(name), _load(name), "")


def validate_row(row: Node) -> None:
    """A row of a request table follows the rules of one in op.yaml."""
    _validate(row, {"$ref": "#/$defs/row"}, _load("op"), "")


@functools.cache
def _load(name: str) -> Json:
    schema: Json = json.loads((FOLDER / f"{name}.schema.json").read_bytes())
    return schema


def _validate(node: Node, rule: Json, schema: Json, key: str) -> None:
    if "$ref" in rule:
        rule = schema["$defs"][rule["$ref"].rpartition("/")[2]]
    value, subject = node.value, key or "the file"
    kinds = [rule["type"]] if isinstance(rule.get("type"), str) else rule.get("type", [*_TYPES])
    if not any(type(value) in _TYPES[kind][0] for kind in kinds):
        wanted = " or ".join(_TYPES[kind][1] for kind in kinds)
        advice = "; put it in quotes" if kinds == ["string"] and value is not None else ""
        raise node.error(f"{subject} must be {wanted}, not {json.dumps(node.plain())[:60]}{advice}")
    if "enum" in rule and value not in rule["enum"]:
        raise node.error(
            f"{subject} cannot be {value!r}; {suggest(str(value), map(str, rule['enum']))}"
        )
    if isinstance(value, str) and not re.search(rule.get("pattern", ""), value):
        raise node.error(f"{subject} cannot be {value!r}. {rule['description']}")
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


def _validate_mapping(node: Node, rule: Json, schema: Json, key: str) -> None:
    known = rule.get("properties", {})
    prefix = f"{key}." if key else ""
    for name, item in node.value.items():
        if any(re.search(pattern, name) for pattern in rule.get("patternProperties", ())):
            continue
        inner = known.get(name, rule.get("additionalProperties", {}))
        if inner is False:
            raise item.error(f"unknown key {prefix + name!r}; {suggest(name, known)}")
        _validate(item, inner, schema, prefix + name)
    for name in rule.get("required", ()):
        if name not in node.value:
            raise node.error(f"add the key {prefix + name!r}. {known[name].get('description', '')}")
