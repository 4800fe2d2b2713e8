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


class Edited(NamedTuple):
    """A file's new content."""

    content: bytes
    loses_comments: bool


def with_values(content: bytes, values: Json) -> Edited:
    """A file that cannot be edited in place, such as one mapping in braces, is written anew."""
    wanted = yaml_text.read(content, "").plain() | values
    before = decode(content)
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
            is_a_block = isinstance(node, yaml.SequenceNode) and not node.flow_style
            end = (node.value[-1] if is_a_block else node).end_mark.index
            end = len(text[:end].rstrip("\n"))
            return f"{text[: name.end_mark.index]}: {_one_line(value)}{text[end:]}"
    return text.rstrip("\n") + f"\n{key}: {_one_line(value)}\n"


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
