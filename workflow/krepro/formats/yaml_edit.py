"""Set top-level keys of a YAML file, and leave the rest as its author wrote it."""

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
_LONGEST_LINE = 80


class Edited(NamedTuple):
    """A file's new content."""

    content: bytes
    loses_comments: bool


def with_values(content: bytes, values: Json) -> Edited:
    """A file that cannot be edited in place, such as one mapping in braces, is written anew."""
    wanted = yaml_text.read(content, "").plain() | values
    before = decode(content, "op.yaml")
    after = "".join(f"{key}: {_one_line(value)}\n" for key, value in wanted.items())
    with contextlib.suppress(FormatError, yaml.YAMLError):
        spliced = before
        for key, value in values.items():
            spliced = _with_value(spliced, key, value)
        if yaml_text.read(spliced.encode(), "").plain() == wanted:
            after = spliced
    comments = _COMMENT.findall(before)
    return Edited(after.encode(), any(after.count(each) < before.count(each) for each in comments))


def _with_value(text: str, key: str, value: Any) -> str:
    document: Any = yaml.compose(text, Loader=yaml.SafeLoader)
    for name, node in document.value:
        if name.value == key:
            end = len(text[: _last_in(node).end_mark.index].rstrip("\n"))
            return f"{text[: name.end_mark.index]}:{_after_a_key(value, 1)}{text[end:]}"
    return text.rstrip("\n") + f"\n{key}:{_after_a_key(value, 1)}\n"


def _last_in(node: Any) -> Any:
    """A block reaches up to the next key, and so would take the comments before that."""
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        return node
    return _last_in(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])


def _after_a_key(value: Any, depth: int) -> str:
    line = _one_line(value)
    if len(line) <= _LONGEST_LINE or not isinstance(value, dict):
        return f" {line}"
    margin = "\n" + "  " * depth
    return "".join(
        f"{margin}{_one_line(key)}:{_after_a_key(value[key], depth + 1)}" for key in value
    )


def _one_line(value: Any) -> str:
    """Text is quoted unless it would read back the same without."""
    if isinstance(value, str):
        with contextlib.suppress(FormatError):
            if yaml_text.read(f"key: {value}".encode(), "").plain() == {"key": value}:
                return value
    style = '"' if isinstance(value, str) else None
    text = yaml.safe_dump(value, default_flow_style=True, default_style=style, width=1 << 20)
    text = text.removesuffix("...\n").strip()
    # PyYAML writes version 1.1, in which `1e5` is text. JSON reads the same in both.
    is_read_back = yaml_text.read(f"key: {text}".encode(), "").plain() == {"key": value}
    return text if is_read_back else json.dumps(value)
