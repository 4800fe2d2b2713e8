"""Read JSON strictly, and write it so that a reviewer can read the diff."""

import functools
import io
import json
import marshal
import re
from json.encoder import encode_basestring_ascii
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError

MAX_DOCUMENT_BYTES = 256 << 20
_FREE_VALUES, _BYTES_PER_VALUE = 100, 10
_LONGEST_SHARED_LIST = 256
_FINGERPRINT_BYTES_PER_BYTE = 8
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)
_COMPACT_SORTED = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, check_circular=False, sort_keys=True
)
_encode = json.JSONEncoder(check_circular=False).encode


def read_object(content: bytes, *, shares_lists: bool = False) -> Json:
    """Parse a JSON object. Repeated keys, NaN and Infinity are errors.

    With `shares_lists`, equal short lists become one list, so the caller must change none. That
    saves most of the memory for a document that repeats the arguments of each kernel.
    """
    if len(content) > MAX_DOCUMENT_BYTES:
        raise FormatError(f"is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
    hook = _ListSharer(len(content)).build_dict if shares_lists else _dict_with_unique_keys
    try:
        document = json.loads(content, object_pairs_hook=hook, parse_constant=_reject_constant)
    except RecursionError:
        raise FormatError("is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise FormatError("is not a JSON object")
    return document


def read_untrusted_object(content: bytes) -> Json:
    """Parse a JSON object that should have mostly long strings, at a cost that its size bounds.

    Tiny values such as `[]` would take some thirty times their size in memory.
    """
    if (
        sum(map(content.count, (b"{", b"[", b",")))
        > _FREE_VALUES + len(content) // _BYTES_PER_VALUE
    ):
        raise FormatError("has too many values for its size")
    return read_object(content)


def without_comments(content: bytes) -> bytes:
    """Return JSON text with each `//` and `/* */` comment replaced by a space."""
    return _STRING_OR_COMMENT.sub(lambda match: match[1] or b" ", content)


def compact(document: object, *, sort_keys: bool = False) -> bytes:
    """Return UTF-8 JSON with no whitespace."""
    encoder = _COMPACT_SORTED if sort_keys else _COMPACT
    return encoder.encode(document).encode()


def indented(document: object) -> bytes:
    """Return JSON that is indented by two spaces, with a final newline."""
    return (json.dumps(document, indent=2) + "\n").encode()


def outline(document: object, depth: int) -> bytes:
    """Return JSON whose first `depth` levels are indented, with each deeper value on one line."""
    writer = _OutlineWriter(depth)
    writer.write(document, 0)
    writer.text.write(b"\n")
    return writer.text.getvalue()


class _OutlineWriter:
    """Writes one document for `outline`. A list that many values share is encoded once."""

    def __init__(self, depth: int) -> None:
        self.text = io.BytesIO()
        self._depth = depth
        self._lists: dict[int, str] = {}  # by id, which is unique while the document holds them

    def write(self, value: object, level: int) -> None:
        if level == self._depth or not value or not isinstance(value, dict | list):
            self.text.write(self._on_one_line(value).encode())
            return
        is_dict = isinstance(value, dict)
        labels = map(_label, value) if is_dict else [""] * len(value)
        items = zip(labels, value.values() if isinstance(value, dict) else value, strict=True)
        opening, closing = "{}" if is_dict else "[]"
        margin = "\n" + "  " * level
        if level + 1 == self._depth:
            lines = f",{margin}  ".join([label + self._on_one_line(item) for label, item in items])
            self.text.write(f"{opening}{margin}  {lines}{margin}{closing}".encode())
            return
        for label, item in items:
            self.text.write(f"{opening}{margin}  {label}".encode())
            self.write(item, level + 1)
            opening = ","
        self.text.write(f"{margin}{closing}".encode())

    def _on_one_line(self, value: object) -> str:
        if type(value) is str:
            return encode_basestring_ascii(value)
        if type(value) is int:
            return str(value)
        if value is None:
            return "null"
        if not isinstance(value, (list, tuple)):
            return _encode(value)
        if id(value) not in self._lists:
            self._lists[id(value)] = _encode(value)
        return self._lists[id(value)]


@functools.lru_cache(maxsize=256, typed=True)  # Most keys are the same in every entry.
def _label(key: str) -> str:
    return f"{_encode(key)}: "


def fingerprint(value: Any) -> bytes:
    """Return a key by which to cache what is made of a parsed value. It tells 1, 1.0 and True apart."""
    return marshal.dumps(value, 2)  # Later versions depend on which parts are the same object.


def member(document: Any, key: str, kind: Any) -> Any:
    """Return `document[key]`, or raise FormatError unless it is of type `kind`.

    A bool is not accepted where `kind` is int.
    """
    value = document.get(key) if isinstance(document, dict) else None
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is int):
        raise FormatError(f"lacks a valid {key!r}")
    return value


def _dict_with_unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    """Build a dict from the pairs of a JSON object, and raise ValueError for a repeated key."""
    document = dict(pairs)
    if len(document) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} is repeated")
            seen.add(key)
    return document


class _ListSharer:
    """Makes the equal short lists of one document into one list, while the document is parsed."""

    def __init__(self, document_bytes: int) -> None:
        self._lists: dict[bytes, list[Any]] = {}
        # A value is in the fingerprint of every list around it, so deep nesting needs a limit.
        self._bytes_left = _FINGERPRINT_BYTES_PER_BYTE * document_bytes

    def build_dict(self, pairs: list[tuple[str, Any]]) -> Json:
        """Build a dict as `_dict_with_unique_keys` does, with the lists that were seen before."""
        document = _dict_with_unique_keys(pairs)
        for key, value in pairs:
            if type(value) is list and len(value) <= _LONGEST_SHARED_LIST and self._bytes_left > 0:
                identity = fingerprint(value)
                self._bytes_left -= len(identity)
                document[key] = self._lists.setdefault(identity, value)
        return document


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
