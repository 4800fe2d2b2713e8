"""Read YAML into values that remember their line, with limits on size, depth and aliases.

Scalars follow YAML 1.2, so `no` is a string and `1e-5` is a number. Tags are refused.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from krepro.errors import FormatError
from krepro.formats.text import decode, has_conflict_markers

MAX_FILE_BYTES = 4 << 20
MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # counted with every alias expanded

_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep; flatten it"
_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?\d{1,30}", re.ASCII)
_HEXADECIMAL = re.compile(r"0x[0-9a-fA-F]{1,16}")
_FLOAT = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d{1,30})([eE][-+]?\d{1,3})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Node:
    """A value, with the file and the line that it came from."""

    value: Any  # a scalar, a list of nodes, or a dict from text to nodes
    file: str
    line: int
    size: int = 1  # the number of values in it, with aliases expanded
    depth: int = 0  # the levels of collections in it
    cell: str = ""  # the text of a table's cell that was read as a number, a bool or a null

    @property
    def place(self) -> str:
        """Return the node's location as `file:line`."""
        return f"{self.file}:{self.line}"

    def error(self, message: str) -> FormatError:
        """Return an error whose message starts with the node's location."""
        return FormatError(f"{self.place}: {message}")

    def __getitem__(self, key: str) -> "Node":
        node: Node = self.value[key]
        return node

    def get(self, key: str, default: Any) -> Any:
        """Return the value under a key of a mapping, or `default`. Nested items remain nodes."""
        return self.value[key].value if key in self.value else default

    def plain(self) -> Any:
        """Return the value as plain dicts, lists and scalars."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value


def scalar(text: str) -> Any:
    """Return the value of an unquoted scalar, in a YAML file or in a table's cell."""
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _HEXADECIMAL.fullmatch(text):
        return int(text, 16)
    if _FLOAT.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return text


def read(content: bytes, file: str) -> Node:
    """Parse a YAML file that has one document. An empty file gives an empty mapping."""
    if len(content) > MAX_FILE_BYTES:
        raise FormatError(f"{file}: is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    if has_conflict_markers(content):
        raise FormatError(f"{file}: holds merge conflict markers; resolve them")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return _Composer(yaml.parse(decode(content, file), Loader=loader), file).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting" in str(error.problem):  # The parser looks ahead, and has its own limit.
            raise FormatError(f"{file}:{line}: {_TOO_DEEP}") from None
        advice = "check the indentation (no tabs), brackets and quotes"
        raise FormatError(f"{file}:{line}: {error.problem}; {advice}") from None
    except (yaml.YAMLError, UnicodeError):
        raise FormatError(f"{file}: is not text; save it as UTF-8") from None


class _Composer:
    """A builder of nodes from the events of PyYAML's parser.

    PyYAML's own composer recurses without a limit, and silently accepts a repeated key.
    """

    def __init__(self, events: Iterator[Any], file: str) -> None:
        self._events = events
        self._file = file
        self._anchors: dict[str, Node] = {}

    def document(self) -> Node:
        """Return the root node of the only document that is not empty."""
        documents = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                root = self._build_node(next(self._events), 0)
                if root.value is not None:
                    documents.append(root)
        if len(documents) > 1:
            raise documents[1].error("a second document starts here; remove the `---`")
        return documents[0] if documents else Node({}, self._file, 1)

    def _build_node(self, event: Any, level: int) -> Node:
        """Build the node that starts with `event`, `level` collections deep."""
        location = Node(None, self._file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise location.error(f"*{event.anchor} names no anchor that ends before it")
            return self._anchors[event.anchor]
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise location.error("YAML tags are not read; remove the `!`")
        if isinstance(event, yaml.ScalarEvent):
            quoted = event.style or event.tag
            node = Node(
                event.value if quoted else scalar(event.value), location.file, location.line
            )
        else:
            node = self._build_collection(event, location, level)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _build_collection(self, start: Any, location: Node, level: int) -> Node:
        """Build a list or a mapping, and enforce the limits on depth and size."""
        children: list[Node] = []
        size = 1
        depth = 1
        while level + depth <= MAX_DEPTH:
            event = next(self._events)
            if isinstance(event, yaml.CollectionEndEvent):
                is_mapping = isinstance(start, yaml.MappingStartEvent)
                value = _build_mapping(children) if is_mapping else children
                return Node(value, location.file, location.line, size, depth)
            children.append(self._build_node(event, level + 1))
            size += children[-1].size
            depth = max(depth, children[-1].depth + 1)
            if size > MAX_VALUES:
                raise location.error(
                    f"expands to more than {MAX_VALUES:,} values; use fewer aliases"
                )
        raise location.error(_TOO_DEEP)


def key_text(value: object) -> str:
    """Return the string that stands for a scalar when it is a key of a mapping."""
    if value is None:
        return "null"
    if type(value) is bool:
        return str(value).lower()
    return str(value)


def _build_mapping(children: list[Node]) -> dict[str, Node]:
    """Build a mapping from alternating keys and values, and apply the merge key `<<`."""
    explicit: dict[str, Node] = {}
    merged: dict[str, Node] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if isinstance(key.value, dict | list):
            raise key.error("a key must be a word; quote a value that starts with `{` or `[`")
        name = key_text(key.value)
        if name == "<<":
            sources = value.value if isinstance(value.value, list) else [value]
            for source in sources:
                if not isinstance(source.value, dict):
                    raise key.error("`<<` merges mappings only")
                merged = source.value | merged
        elif name in explicit:
            raise key.error(
                f"the key {name!r} is repeated (see line {explicit[name].line}); keep one"
            )
        else:
            explicit[name] = Node(value.value, key.file, key.line, value.size, value.depth)
    return merged | explicit
