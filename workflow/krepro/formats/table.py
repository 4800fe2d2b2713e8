"""A table of requests, as a person or a spreadsheet saves it.

It takes commas, semicolons or tabs, and passes over titles above the header, blank rows, `#`
comment rows, and columns called `note` or `comment`.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from krepro.common.cells import has_decimal_comma
from krepro.errors import FormatError
from krepro.formats.text import decode, has_conflict_markers
from krepro.formats.yaml_text import Node, scalar

LARGEST_FILE = 16 << 20
_DELIMITERS = ",;\t|"
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
# A spreadsheet's `#N/A` or `#REF!` is a bad value, and must not drop its row in silence.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#*$)|```")
_PLAINLY_A_COMMENT = re.compile(r"#+\s|```")
_COLUMN = re.compile(r"[A-Za-z_]\w*")


class Line(NamedTuple):
    """A row, a header, a title or a comment, split into cells."""

    number: int
    cells: list[str]
    is_comment: bool = False
    width: int = 0  # with the empty cells at its end
    fault: str | None = None  # with this delimiter, which may be the wrong one


def read(
    content: bytes, file: str, named: Collection[str] = (), *, only: bool = False
) -> list[Node]:
    """One mapping for each row. An empty cell leaves its field out.

    `named` are columns that it must have, and may be any text. With `only`, the others are left out.
    """
    if len(content) > LARGEST_FILE:
        raise FormatError(f"{file}: is larger than {LARGEST_FILE >> 20} MiB; split it")
    if has_conflict_markers(content):
        raise FormatError(f"{file}: holds merge conflict markers; resolve them")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FormatError(f"{file}: is a spreadsheet; save it as CSV")
    text = decode(content, file)
    delimiters = [each for each in _DELIMITERS if each == "," or each in text]
    splits = {each: list(_lines(text, each)) for each in delimiters}
    delimiter = max(delimiters, key=lambda each: _plausibility(splits[each]))
    lines = splits[delimiter]
    for line in lines:
        if line.fault:
            raise FormatError(f"{file}:{line.number}: {line.fault}")
    width = _usual_width(lines)
    start = next((n for n, line in enumerate(lines) if _is_header(line, width)), len(lines))
    if named and lines:
        start = _header_with(set(named), lines, start, file)
    rows = []
    if lines[start:]:
        header = lines[start].cells
        _refuse_repeats(lines[start], file)
        below = (line for line in lines[start + 1 :] if line.cells != header)
        rows = list(_without_comments(header, list(below), file))
    if not rows:
        example = ",".join(named if only else "NCK")
        raise FormatError(
            f"{file}: needs a header of field names, such as {example}, and a row below it"
        )
    taken = {name for name in header if name in named or not (only or name.lower() in _REMARKS)}
    if "" in named:  # such as the row numbers that pandas writes
        taken.discard("")
    _refuse_mixed_separators(header, taken, rows, file)
    return [_row(header, taken, line, file, delimiter) for line in rows]


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    """A line is a row, unless it opens a quoted cell. A comment's quotes open nothing."""
    texts = text.split("\n")
    at = 0
    while at < len(texts):
        first = texts[at].lstrip(" ")
        number = at + 1
        reader = csv.reader(
            _from(texts, at, alone=first.startswith(("#", "```"))),
            delimiter=delimiter,
            skipinitialspace=True,
        )
        try:
            cells = [cell.strip() for cell in next(reader, [])]
        except csv.Error as error:
            yield Line(number, [], fault=f"{error}; close its quote, or save it as CSV")
            return
        taken = texts[at : at + reader.line_num]
        fault = _swallowed_rows(taken, delimiter, len(cells), ends=len(taken) < reader.line_num)
        at += reader.line_num
        width = len(cells)
        while cells and not cells[-1]:
            cells.pop()
        # A spreadsheet quotes a comment that holds the delimiter. Beside other cells, it is a value.
        may_be_a_comment = bool(cells) and (len(cells) == 1 or not first.startswith('"'))
        if fault:
            yield Line(number, cells, fault=fault)
        elif cells and not (may_be_a_comment and _PLAINLY_A_COMMENT.match(first.lstrip('"'))):
            is_comment = not first.startswith('"') and bool(_COMMENT.match(cells[0]))
            yield Line(number, cells, is_comment, width)


def _from(texts: list[str], start: int, *, alone: bool) -> Iterator[str]:
    """One more line than there is, so that a quote that is open at the end shows."""
    yield texts[start] + "\n"
    if not alone:
        yield from (texts[at] + "\n" for at in range(start + 1, len(texts)))
        yield "\n"


def _swallowed_rows(taken: list[str], delimiter: str, width: int, *, ends: bool) -> str | None:
    """A cell may hold a line break, but not what looks like a whole row."""
    if len(taken) == 1 and not ends:
        return None
    is_misquoted = False
    if len(taken) > 1:
        try:
            list(csv.reader(taken, delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            is_misquoted = True
    unquoted = [text.partition('"')[0] for text in taken[1:]]
    holds_a_row = any(text.count(delimiter) >= max(width - 1, 1) for text in unquoted)
    if ends or is_misquoted or holds_a_row:
        return "a quote opens here and is not closed on its row; close it"
    return None


def _usual_width(lines: list[Line]) -> int:
    widths = sorted(len(line.cells) for line in lines if not line.is_comment)
    return widths[len(widths) // 2] if widths else 0


def _plausibility(lines: list[Line]) -> tuple[bool, int]:
    """Decimal commas can make the rows wide, but never the header."""
    width = _usual_width(lines)
    return width > 1 and any(_is_header(line, width) for line in lines), width


def _is_header(line: Line, width: int) -> bool:
    return len(line.cells) >= width and all(_COLUMN.fullmatch(cell) for cell in line.cells if cell)


def _header_with(named: set[str], lines: list[Line], likely: int, file: str) -> int:
    start = max(
        range(len(lines)), key=lambda n: (len(named.intersection(lines[n].cells)), n == likely, -n)
    )
    if missing := named.difference(lines[start].cells):
        cells = (cell for line in lines[: max(start, likely) + 1] for cell in line.cells)
        if twin := next((cell for cell in cells if cell.lower() == min(missing).lower()), None):
            raise FormatError(
                f"{file}: has no column {min(missing)!r}, but {twin!r}, which is in another letter "
                "case; spell it the same in op.yaml"
            )
        raise FormatError(
            f"{file}: has no column {min(missing)!r}, only {', '.join(lines[start].cells)[:400]}; "
            "correct that name in op.yaml"
        )
    return start


def _refuse_repeats(header: Line, file: str) -> None:
    for name, count in Counter(filter(None, header.cells)).items():
        if count > 1:
            raise FormatError(f"{file}:{header.number}: the column {name!r} is repeated; keep one")


def _without_comments(header: list[str], lines: list[Line], file: str) -> Iterator[Line]:
    """`#4711,32` may be a row that is switched off, or one with a ticket's number."""
    narrowest = min((len(line.cells) for line in lines if not line.is_comment), default=1)
    starts_with_remarks = header[0].lower() in _REMARKS
    for line in lines:
        is_numbered = line.is_comment and line.cells[0][1:].isdecimal()
        # A spreadsheet pads a comment with empty cells too.
        width = line.width if is_numbered or len(line.cells) > 1 else 1
        if not line.is_comment or (starts_with_remarks and is_numbered):
            yield line
        elif width >= narrowest:
            raise FormatError(
                f"{file}:{line.number}: {line.cells[0][:40]!r} may be a value or start a comment; "
                "put a space after the `#` to leave the row out, or the cell in quotes to keep it"
            )


def _refuse_mixed_separators(
    header: list[str], taken: set[str], rows: list[Line], file: str
) -> None:
    """Where the comma is the decimal point, a point separates thousands."""
    for position, name in enumerate(header):
        cells = {line.cells[position]: line for line in rows if position < len(line.cells)}
        comma = next(filter(has_decimal_comma, cells), None) if name in taken else None
        point = (
            next((cell for cell in cells if _may_be_grouped(cell, ".")), None) if comma else None
        )
        if point:
            raise FormatError(
                f"{file}:{cells[point].number}: {name} is {point} here and {comma} elsewhere, so the "
                f"point may separate thousands; write {point.replace('.', '')} or {point.replace('.', ',')}"
            )


def _may_be_grouped(cell: str, separator: str) -> bool:
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{separator}]\d{{3}}", cell) is not None


def _value_of(cell: str, delimiter: str) -> object:
    # Spreadsheets save with semicolons just where the comma is the decimal point.
    if has_decimal_comma(cell) and (delimiter == ";" or not _may_be_grouped(cell, ",")):
        cell = cell.replace(",", ".")
    value = scalar(cell)
    # They also write 64 as 64.0. A float field turns it back.
    is_whole = type(value) is float and value.is_integer() and abs(value) < 1 << 53
    return int(value) if is_whole else value


def _row(header: list[str], taken: set[str], line: Line, file: str, delimiter: str) -> Node:
    fields = {}
    for position, cell in enumerate(line.cells):
        name = header[position] if position < len(header) else None
        if cell and (name is None or (not name and name in taken)):
            raise FormatError(
                f"{file}:{line.number}: {cell[:40]!r} is under no column; name or remove it"
            )
        if cell and name in taken:
            value = _value_of(cell, delimiter)
            spelling = "" if isinstance(value, str) else cell
            fields[name] = Node(value, file, line.number, cell=spelling)
    return Node(fields, file, line.number)
