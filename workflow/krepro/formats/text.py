"""Decode text as editors and spreadsheets save it, and handle git's merge conflict markers."""

import codecs
import re

from krepro.errors import FormatError

_CONFLICT = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_OURS = re.compile(rb"^<{7}.*?\n(.*?)^(?:\|{7}|={7}).*?^>{7}.*?(?:\n|\Z)", re.MULTILINE | re.DOTALL)
_THEIRS = re.compile(rb"^<{7}.*?^={7}.*?\n(.*?)^>{7}.*?(?:\n|\Z)", re.MULTILINE | re.DOTALL)


def decode(content: bytes, file: str) -> str:
    """Return the text of a UTF-8 file, or of a UTF-16 file with a BOM, with LF line endings."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise FormatError(
            f"{file}:{line}: is not UTF-8, and has no BOM to say what it is; save it as UTF-8"
        ) from None
    if content[:2].count(0) == 1:
        raise FormatError(f"{file}:1: looks like UTF-16 with no BOM; save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def encoding_of(content: bytes) -> str:
    """Return the codec for a text file: UTF-16 if it has that BOM, and otherwise UTF-8."""
    has_utf16_bom = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if has_utf16_bom else "utf-8-sig"


def has_conflict_markers(content: bytes) -> bool:
    # These searches are far faster than the pattern, and a lock may have many megabytes.
    may_have_markers = b"<" * 7 in content or b">" * 7 in content
    return may_have_markers and _CONFLICT.search(content) is not None


def our_side(content: bytes) -> bytes:
    """Return a file with every merge conflict resolved in favour of the checked-out branch."""
    return _OURS.sub(rb"\1", content)


def both_sides(content: bytes) -> list[bytes]:
    """Return each branch's version of a file with conflicts, or just the file if it has none."""
    if not has_conflict_markers(content):
        return [content]
    return [our_side(content), _THEIRS.sub(rb"\1", content)]
