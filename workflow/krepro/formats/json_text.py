"""Read JSON strictly, and write it so that a reviewer can read the diff."""

import json
import re
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError

MAX_DOCUMENT_BYTES = 256 << 20
_FREE_VALUES, _BYTES_PER_VALUE = 100, 10
_STRING_OR_COMMENT = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_COMPACT = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False)
_COMPACT_SORTED = json.JSONEncoder(
    separators=(",", ":"), ensure_ascii=False, check_circular=False, sort_keys=True
)
_encode = json.JSONEncoder(check_circular=False).encode


def read_object(content: bytes) -> Json:
    """Parse a JSON object. Repeated keys, NaN and Infinity are errors."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise FormatError(f"is larger than {MAX_DOCUMENT_BYTES >> 20} MiB")
    try:
        document = json.loads(
            content, object_pairs_hook=_dict_with_unique_keys, parse_constant=_reject_constant
        )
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

    def render(value: object, level: int) -> str:
        if type(value) is int:
            return str(value)
        if level == depth or not value or not isinstance(value, dict | list):
            return _encode(value)
        if isinstance(value, dict):
            items = [f"{_encode(key)}: {render(item, level + 1)}" for key, item in value.items()]
        else:
            items = [render(item, level + 1) for item in value]
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        margin = "\n" + "  " * level
        return f"{opening}{margin}  " + f",{margin}  ".join(items) + f"{margin}{closing}"

    return (render(document, 0) + "\n").encode()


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


def _reject_constant(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
