"""Text helpers that the different kinds of output share."""

import re
from collections.abc import Iterator, Sequence

from krepro.model.left_out import LeftOut

# The folders of an absolute path. A folder's name may have one space in it. The lookbehind rules
# out a slash in the middle of a relative path, a URL or a glob.
_ABSOLUTE_FOLDERS = re.compile(r"(?<![\w.:/*~}>-])/(?:[^/\s,;:`'\"]+(?: [^/\s,;:`'\"]+)?/)+")


MEASURE_HEADINGS = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS",
    "scratch_bytes": "scratch",
    "spills": "spills",
    "occupancy": "occupancy",
    "bytes": "bytes",
}


def printable(text: str) -> str:
    """Return the text with every unprintable character escaped, except for newlines.

    Names come from users' files, so they must not be able to control a terminal or break XML.
    """
    if text.replace("\n", "").isprintable():
        return text
    return "".join(map(_escape_unprintable, text))


def _escape_unprintable(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return repr(character)[1:-1]


def plural(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 object" or "1,024 objects"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def left_out_phrases(left_out: LeftOut) -> Iterator[str]:
    """Yield a phrase for each count that is not zero, such as "2 other files ignored"."""
    if left_out.not_selected:
        yield f"{plural(left_out.not_selected, 'object')} not selected"
    if left_out.without_kernels:
        yield f"{plural(left_out.without_kernels, 'object')} with no kernel ignored"
    if left_out.other_files:
        yield f"{plural(left_out.other_files, 'other file')} ignored"


def format_change(before: int | None, after: int | None) -> str:
    """Return `4 -> 8`, or a single number if it is unchanged or is known on one side only."""
    known = [str(value) for value in (before, after) if value is not None]
    return " -> ".join(dict.fromkeys(known))


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the rows as the indented lines of a table, with each column aligned to the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def without_machine_paths(text: str) -> str:
    """Return the text with each absolute path cut down to its last part."""
    return _ABSOLUTE_FOLDERS.sub("…/", text)
