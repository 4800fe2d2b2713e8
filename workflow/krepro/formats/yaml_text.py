"""YAML whose values remember their line, with limits on size, depth and alias expansion.

Scalars follow YAML 1.2, so `no` is text and `1e-5` is a number. Tags are refused.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from krepro.errors import FormatError
from krepro.formats.text import decode, has_conflict_markers

LARGEST_FILE = 4 << 20
DEEPEST_NESTING = 32
MOST_VALUES = 1_000_000  # with every alias expanded

_TOO_DEEP = f"is nested more than {DEEPEST_NESTING} levels deep; flatten it"
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?\d{1,30}", re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,16}")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d{1,30})([eE][-+]?\d{1,3})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Node:
    """A value, and the line that it stands on."""

    value: Any  # a scalar, a list of nodes, or a dict from text to nodes
    file: str
    line: int
    size: int = 1
    depth: int = 0
    cell: str = ""  # the text of a table's cell that was read as a number, a bool or a null

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, message: str) -> FormatError:
        return FormatError(f"{self.place}: {message}")

    def __getitem__(self, key: str) -> "Node":
        node: Node = self.value[key]
        return node

    def get(self, key: str, default: Any) -> Any:
        """The value under a key of a mapping. Its own items are still nodes."""
        return self.value[key].value if key in self.value else default

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


def scalar(text: str) -> Any:
    """The value of an unquoted word, in a YAML file or a table's cell."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text


def read(content: bytes, file: str) -> Node:
    if len(content) > LARGEST_FILE:
        raise FormatError(f"{file}: is larger than {LARGEST_FILE >> 20} MiB; split it")
    if has_conflict_markers(content):
        raise FormatError(f"{file}: holds merge conflict markers; resolve them")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return _Composer(yaml.parse(decode(content, file), Loader=loader), file).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting" in str(error.problem):  # the parser looks ahead, and has a limit of its own
            raise FormatError(f"{file}:{line}: {_TOO_DEEP}") from None
        advice = "check the indentation (no tabs), brackets and quotes"
        raise FormatError(f"{file}:{line}: {error.problem}; {advice}") from None
    except (yaml.YAMLError, UnicodeError):
        raise FormatError(f"{file}: is not text; save it as UTF-8") from None


class _Composer:
    """PyYAML's own composer recurses without a limit, and lets a repeated key win silently."""

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        documents = [
            self._node(next(self._events), 0)
            for event in self._events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        documents = [node for node in documents if node.value is not None]
        if len(documents) > 1:
            raise documents[1].error("a second document starts here; remove the `---`")
        return documents[0] if documents else Node({}, self._file, 1)

    def _node(self, event: Any, level: int) -> Node:
        here = Node(None, self._file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"*{event.anchor} names no anchor that ends before it")
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise here.error("YAML tags are not read; remove the `!`")
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style or event.tag
            node = Node(event.value if quoted else scalar(event.value), here.file, here.line)
        else:
            node = self._collection(event, here, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _collection(self, start: Any, here: Node, level: int) -> Node:
        children: list[Node] = []
        size = 1
        depth = 1
        while level + depth <= DEEPEST_NESTING:
            event = next(self._events)
            if isinstance(event, yaml.CollectionEndEvent):
                is_mapping = isinstance(start, yaml.MappingStartEvent)
                value = _mapping(children) if is_mapping else children
                return Node(value, here.file, here.line, size, depth)
            children.append(self._node(event, level + 1))
            size += children[-1].size
            depth = max(depth, children[-1].depth + 1)
            if size > MOST_VALUES:
                raise here.error(f"expands to more than {MOST_VALUES:,} values; use fewer aliases")
        raise here.error(_TOO_DEEP)


def key_text(value: object) -> str:
    """How a scalar is spelt as a mapping's key."""
    return "null" if value is None else str(value).lower() if type(value) is bool else str(value)


def _mapping(children: list[Node]) -> dict[str, Node]:
    own: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if isinstance(key.value, dict | list):
            raise key.error("a key must be a word; quote a value that starts with `{` or `[`")
        name = key_text(key.value)
        if name == "<<":
            for source in value.value if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise key.error("`<<` merges mappings only")
                merged = source.value | merged
        elif name in own:
            raise key.error(f"the key {name!r} is repeated (see line {own[name].line}); keep one")
        else:
            own[name] = Node(value.value, key.file, key.line, value.size, value.depth)
    return merged | own
