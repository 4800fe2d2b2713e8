"""JSON, read strictly and written so that a reviewer can read the diff."""

import json
import re
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError

LARGEST_DOCUMENT = 256 << 20
_TEXT_OR_COMMENT = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_COMPACT = {
    order: json.JSONEncoder(
        separators=(",", ":"), ensure_ascii=False, sort_keys=order, check_circular=False
    )
    for order in (False, True)
}
_on_one_line = json.JSONEncoder(check_circular=False).encode


def read_object(content: bytes) -> Json:
    if len(content) > LARGEST_DOCUMENT:
        raise FormatError(f"is larger than {LARGEST_DOCUMENT >> 20} MiB")
    try:
        document = json.loads(content, object_pairs_hook=_unique, parse_constant=_refuse)
    except RecursionError:
        raise FormatError("is nested too deeply") from None
    except ValueError as error:
        raise FormatError(f"is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise FormatError("is not a JSON object")
    return document


def without_comments(content: bytes) -> bytes:
    return _TEXT_OR_COMMENT.sub(lambda found: found[1] or b" ", content)


def compact(document: object, *, sort_keys: bool = False) -> bytes:
    return _COMPACT[sort_keys].encode(document).encode()


def indented(document: object) -> bytes:
    return (json.dumps(document, indent=2) + "\n").encode()


def outline(document: object, depth: int) -> bytes:
    """Indent the first `depth` levels, and keep each value below them on one line."""

    def render(value: object, level: int) -> str:
        if type(value) is int:
            return str(value)
        if level == depth or not value or not isinstance(value, dict | list):
            return _on_one_line(value)
        if isinstance(value, dict):
            items = [
                f"{_on_one_line(key)}: {render(item, level + 1)}" for key, item in value.items()
            ]
        else:
            items = [render(item, level + 1) for item in value]
        opening, closing = "{}" if isinstance(value, dict) else "[]"
        margin = "\n" + "  " * level
        return f"{opening}{margin}  " + f",{margin}  ".join(items) + f"{margin}{closing}"

    return (render(document, 0) + "\n").encode()


def member(document: Any, key: str, kind: Any) -> Any:
    """`document[key]`, which must be of type `kind`. A bool is no int here."""
    value = document.get(key) if isinstance(document, dict) else None
    if not isinstance(value, kind) or (isinstance(value, bool) and kind is int):
        raise FormatError(f"lacks a valid {key!r}")
    return value


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    document = dict(pairs)
    if len(document) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} is repeated")
            seen.add(key)
    return document


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON number")
