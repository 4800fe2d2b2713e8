"""Text as editors and spreadsheets save it."""

import codecs
import re

_CONFLICT = re.compile(rb"^(?:<{7}|>{7})(?: |\r?$)", re.MULTILINE)
_OURS = re.compile(rb"^<{7}.*?\n(.*?)^(?:\|{7}|={7}).*?^>{7}.*?(?:\n|\Z)", re.MULTILINE | re.DOTALL)
_THEIRS = re.compile(rb"^<{7}.*?^={7}.*?\n(.*?)^>{7}.*?(?:\n|\Z)", re.MULTILINE | re.DOTALL)


def decode(content: bytes) -> str:
    """UTF-8 or UTF-16, with or without a mark, or else Windows' code page. Lines end in LF."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    else:
        try:
            text = content.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = content.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def has_conflict_markers(content: bytes) -> bool:
    return _CONFLICT.search(content) is not None


def our_side(content: bytes) -> bytes:
    """Resolve every merge conflict in favour of the checked-out branch."""
    return _OURS.sub(rb"\1", content)


def both_sides(content: bytes) -> list[bytes]:
    """The file as each branch would have it, or the file alone if it has no conflict."""
    if not has_conflict_markers(content):
        return [content]
    return [our_side(content), _THEIRS.sub(rb"\1", content)]
