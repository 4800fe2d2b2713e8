"""Set keys of a YAML file, and leave the rest as its author wrote it."""

import codecs
import contextlib
import json
import re
from typing import Any, NamedTuple

import yaml

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import yaml_text
from krepro.formats.text import decode

_COMMENT = re.compile(r"(?:^|\s)(#.*)", re.MULTILINE)
_MAX_LINE_LENGTH = 80


class Edited(NamedTuple):
    """A file's new content, and whether the edit lost any of its comments."""

    content: bytes
    loses_comments: bool


def with_values(content: bytes, values: Json) -> Edited:
    """Return a YAML file with these top-level keys set.

    A file that cannot be edited in place, such as one mapping in braces, is written from scratch.
    """
    wanted = yaml_text.read(content, "").plain() | values
    before = decode(content, "op.yaml")
    after = "".join(f"{key}: {_format_inline(value)}\n" for key, value in wanted.items())
    with contextlib.suppress(FormatError, yaml.YAMLError):
        edited_in_place = before
        for key, value in values.items():
            edited_in_place = _set_key(edited_in_place, key, value)
        if _parse(edited_in_place) == wanted:
            after = edited_in_place
    comments = _COMMENT.findall(before)
    loses_comments = any(after.count(comment) < before.count(comment) for comment in comments)
    return Edited(after.encode(), loses_comments)


def with_nested_value(content: bytes, keys: tuple[str, str], value: Any) -> bytes:
    """Return a YAML file with one key of an existing top-level mapping set, and its other lines kept.

    Raise FormatError if the mapping cannot be edited in place.
    """
    outer, inner = keys
    text = decode(content, "")
    wanted = _parse(text)
    if wanted[outer].get(inner) == value:
        return content
    wanted[outer] = wanted[outer] | {inner: value}
    with contextlib.suppress(FormatError, yaml.YAMLError):
        document: Any = yaml.compose(text, Loader=yaml.SafeLoader)
        mappings = {name.value: node for name, node in document.value}
        edited = _set_inner_key(text, mappings[outer], inner, _format_inline(value))
        if _parse(edited) == wanted:
            newline = "\r\n" if b"\r" in content else "\n"
            has_bom = content.startswith(codecs.BOM_UTF8)
            return edited.replace("\n", newline).encode("utf-8-sig" if has_bom else "utf-8")
    raise FormatError(f"cannot be edited; put `{inner}: {_format_inline(value)}` under `{outer}`")


def _set_inner_key(text: str, mapping: Any, key: str, value: str) -> str:
    """Return YAML text in which a key of a mapping is replaced, or added as its last one."""
    for name, node in mapping.value:
        if name.value == key:
            return (
                f"{text[: name.end_mark.index]}: {value}{text[_last_leaf(node).end_mark.index :]}"
            )
    last_name, last_node = mapping.value[-1]
    end = _last_leaf(last_node).end_mark.index
    if mapping.flow_style:
        return f"{text[:end]}, {key}: {value}{text[end:]}"
    rest_of_line, _, following = text[end:].partition("\n")
    indent = " " * last_name.start_mark.column
    return f"{text[:end]}{rest_of_line}\n{indent}{key}: {value}\n{following}"


def _parse(text: str) -> Any:
    return yaml_text.read(text.encode(), "").plain()


def _set_key(text: str, key: str, value: Any) -> str:
    """Return YAML text in which one top-level key is replaced or appended."""
    document: Any = yaml.compose(text, Loader=yaml.SafeLoader)
    for name, node in document.value:
        if name.value == key:
            end = len(text[: _last_leaf(node).end_mark.index].rstrip("\n"))
            return f"{text[: name.end_mark.index]}:{_format_value(value, 1)}{text[end:]}"
    return text.rstrip("\n") + f"\n{key}:{_format_value(value, 1)}\n"


def _last_leaf(node: Any) -> Any:
    """Return the last scalar or flow collection in a node, which is where its text really ends.

    The end mark of a block is at the next key, so it would include the comments before that key.
    """
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return node
    if isinstance(node, yaml.MappingNode):
        _, last_value = node.value[-1]
        return _last_leaf(last_value)
    return _last_leaf(node.value[-1])


def _format_value(value: Any, depth: int) -> str:
    """Return the text that follows a key's colon: one line, or a block for a long mapping."""
    line = _format_inline(value)
    if len(line) <= _MAX_LINE_LENGTH or not isinstance(value, dict):
        return f" {line}"
    margin = "\n" + "  " * depth
    block = ""
    for key, item in value.items():
        block += f"{margin}{_format_inline(key)}:{_format_value(item, depth + 1)}"
    return block


def _format_inline(value: Any) -> str:
    """Return a value as one line of YAML. A string is quoted only if it has to be."""
    if isinstance(value, str):
        with contextlib.suppress(FormatError):
            if _parse(f"key: {value}") == {"key": value}:
                return value
    style = '"' if isinstance(value, str) else None
    text = yaml.safe_dump(value, default_flow_style=True, default_style=style, width=1 << 20)
    text = text.removesuffix("...\n").strip()
    # PyYAML writes YAML 1.1, where `1e5` is a string, but krepro reads 1.2. JSON is safe in both.
    round_trips = _parse(f"key: {text}") == {"key": value}
    return text if round_trips else json.dumps(value)
