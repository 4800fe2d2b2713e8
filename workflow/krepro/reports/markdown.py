"""Write tables and code as Markdown that GitHub accepts, and in which users' text stays text."""

import re
from collections.abc import Callable, Sequence

from krepro.reports.wording import printable

MAX_BYTES = 60_000  # A comment on GitHub holds 65,536 characters, and its author may add some.
_MOST_ROWS = 100
_LONGEST_CELL = 300
# The characters that could start markup, a mention or a link. An underscore inside a word cannot.
_SPECIAL = re.compile(r"[&<>|`*\[\]\\@#~:$!\n]|(?<!\w)_|_(?!\w)|(?i:(?<=www)\.)")
# GitHub looks for mentions and for references to issues after it has decoded the entities. An
# invisible character, the word joiner, breaks them up.
_REFERENCE = re.compile(r"&#64;(?=\w)|(?:&#35;|\bGH-)(?=\d)", re.IGNORECASE)


def fitted(render: Callable[[int], str]) -> str:
    """Return a document with as many rows as fit. `render` takes the most rows for each part."""
    most_rows = _MOST_ROWS
    while len((document := render(most_rows)).encode()) > MAX_BYTES and most_rows:
        most_rows //= 2
    return document


def table(rows: Sequence[Sequence[object]]) -> str:
    """Return a table whose first row holds the headings."""
    headings, *body = ([escape(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *body])


def code_block(lines: Sequence[str], language: str = "") -> str:
    """Return a fenced block, whose fence no line can close."""
    text = "\n".join(_shortened(printable(line)) for line in lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"


def fitted_code_block(lines: Sequence[str], language: str) -> str:
    """Return a fenced block of as many lines as fit."""
    count = len(lines)
    while True:
        rest = [f"... and {len(lines) - count:,} more lines"] if count < len(lines) else []
        block = code_block([*lines[:count], *rest], language)
        if len(block.encode()) <= MAX_BYTES:
            return block
        count //= 2


def escape(cell: object) -> str:
    """Return text with Markdown's special characters replaced by HTML entities."""
    text = _SPECIAL.sub(lambda match: f"&#{ord(match[0])};", _shortened(printable(str(cell))))
    return _REFERENCE.sub(r"\g<0>&#8288;", text).replace("-&#62;", "→")


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"
