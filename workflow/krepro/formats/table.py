"""Read a table of requests, as a person or a spreadsheet saves it.

Cells may be separated by commas, semicolons, tabs or `|`. The reader skips titles above the header,
blank rows, `#` comment rows, and columns called `note`, `comment` or `remark`.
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

MAX_FILE_BYTES = 16 << 20
_SPREADSHEET_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx or .ods, and .xls
_DELIMITERS = ",;\t|"
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
# A spreadsheet's `#N/A` or `#REF!` is a bad value. It must not silently turn a row into a comment.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#*$)|```")
_UNMISTAKABLE_COMMENT = re.compile(r"#+\s|```")
_COLUMN = re.compile(r"[A-Za-z_]\w*")


class Line(NamedTuple):
    """A row, a header, a title or a comment, split into cells."""

    number: int
    cells: list[str]
    is_comment: bool = False
    width: int = 0  # the number of cells, including the empty cells at the end
    error: str | None = None  # an error with this delimiter, which may be the wrong delimiter


def read(
    content: bytes, file: str, named: Collection[str] = (), *, only: bool = False
) -> list[Node]:
    """Return one mapping for each row of a table. An empty cell leaves its field out.

    `named` are columns that the table must have, and their names may be any text. With `only`,
    all other columns are left out.
    """
    if len(content) > MAX_FILE_BYTES:
        raise FormatError(f"{file}: is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    if has_conflict_markers(content):
        raise FormatError(f"{file}: holds merge conflict markers; resolve them")
    if content.startswith(_SPREADSHEET_MAGIC):
        raise FormatError(f"{file}: is a spreadsheet; save it as CSV")
    delimiter, lines = _split_with_best_delimiter(decode(content, file))
    for line in lines:
        if line.error:
            raise FormatError(f"{file}:{line.number}: {line.error}")

    header_index = _guess_header(lines)
    if named and lines:
        header_index = _find_named_header(set(named), lines, header_index, file)
    rows = []
    if header_index < len(lines):
        header = lines[header_index].cells
        _refuse_repeated_columns(lines[header_index], file)
        below = [line for line in lines[header_index + 1 :] if line.cells != header]
        rows = list(_without_comments(header, below, file))
    if not rows:
        example = ",".join(named) if only else "N,C,K"
        raise FormatError(
            f"{file}: needs a header of field names, such as {example}, and a row below it"
        )

    columns = _select_columns(header, named, only=only)
    _refuse_mixed_separators(header, columns, rows, file)
    return [_read_row(header, columns, line, file, delimiter) for line in rows]


def _split_with_best_delimiter(text: str) -> tuple[str, list[Line]]:
    """Try each delimiter, and return the most plausible one with the lines that it gives."""
    splits = {}
    for delimiter in _DELIMITERS:
        if delimiter == "," or delimiter in text:
            splits[delimiter] = list(_split_lines(text, delimiter))
    best = max(splits, key=lambda delimiter: _score_delimiter(splits[delimiter]))
    return best, splits[best]


def _select_columns(header: list[str], named: Collection[str], *, only: bool) -> set[str]:
    """Return the names of the columns whose cells become fields."""
    columns = {name for name in header if name in named}
    if not only:
        columns.update(name for name in header if name.lower() not in _REMARKS)
    if "" in named:
        # The caller expects a column with no name, such as the row numbers that pandas writes.
        columns.discard("")
    return columns


def _split_lines(text: str, delimiter: str) -> Iterator[Line]:
    """Yield the cells of each line, leaving out blank lines and unmistakable comments.

    A quoted cell may continue on the next lines, but a quote in a comment does not.
    """
    raw_lines = text.split("\n")
    index = 0
    while index < len(raw_lines):
        first = raw_lines[index].lstrip(" ")
        number = index + 1
        source = _lines_from(raw_lines, index, only_first=first.startswith(("#", "```")))
        reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
        try:
            cells = [cell.strip() for cell in next(reader, [])]
        except csv.Error as error:
            yield Line(number, [], error=f"{error}; close its quote, or save it as CSV")
            return
        consumed = raw_lines[index : index + reader.line_num]
        index += reader.line_num
        reached_end = len(consumed) < reader.line_num
        width = len(cells)
        while cells and not cells[-1]:
            cells.pop()

        if reached_end or _has_runaway_quote(consumed, delimiter, width):
            message = "a quote opens here and is not closed on its row; close it"
            yield Line(number, cells, error=message)
        elif cells:
            is_quoted = first.startswith('"')
            # A spreadsheet quotes a comment that contains the delimiter. But a quoted cell with
            # other cells beside it is a value.
            may_be_comment = len(cells) == 1 or not is_quoted
            if may_be_comment and _UNMISTAKABLE_COMMENT.match(first.lstrip('"')):
                continue
            is_comment = not is_quoted and bool(_COMMENT.match(cells[0]))
            yield Line(number, cells, is_comment, width)


def _lines_from(raw_lines: list[str], start: int, *, only_first: bool) -> Iterator[str]:
    """Yield the lines from `start` on, and then one extra line.

    The CSV reader consumes the extra line only if a quote is still open at the end of the file.
    """
    yield raw_lines[start] + "\n"
    if not only_first:
        for index in range(start + 1, len(raw_lines)):
            yield raw_lines[index] + "\n"
        yield "\n"


def _has_runaway_quote(consumed: list[str], delimiter: str, width: int) -> bool:
    """Return whether a row spans several lines only because a quote was not closed.

    A quoted cell may contain a line break, but not text that looks like a whole row.
    """
    if len(consumed) == 1:
        return False
    try:
        list(csv.reader(consumed, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    inside_quotes = [line.partition('"')[0] for line in consumed[1:]]
    return any(text.count(delimiter) >= max(width - 1, 1) for text in inside_quotes)


def _usual_width(lines: list[Line]) -> int:
    """Return the median number of cells in the lines that are not comments."""
    widths = sorted(len(line.cells) for line in lines if not line.is_comment)
    return widths[len(widths) // 2] if widths else 0


def _score_delimiter(lines: list[Line]) -> tuple[bool, int]:
    """Return a score for the delimiter that gave these lines. The highest score wins.

    A header counts for more than width, since decimal commas can widen rows but never the header.
    """
    width = _usual_width(lines)
    return width > 1 and any(_is_header(line, width) for line in lines), width


def _is_header(line: Line, width: int) -> bool:
    """Return whether a line has at least `width` cells, each of them empty or a column name."""
    return len(line.cells) >= width and all(_COLUMN.fullmatch(cell) for cell in line.cells if cell)


def _guess_header(lines: list[Line]) -> int:
    """Return the index of the first line that looks like a header, or `len(lines)` if none does."""
    width = _usual_width(lines)
    for index, line in enumerate(lines):
        if _is_header(line, width):
            return index
    return len(lines)


def _find_named_header(named: set[str], lines: list[Line], guess: int, file: str) -> int:
    """Return the index of the line that has all the named columns, preferring the line `guess`.

    Raises FormatError if no line has them all.
    """

    def rank(index: int) -> tuple[int, bool, int]:
        return len(named.intersection(lines[index].cells)), index == guess, -index

    best = max(range(len(lines)), key=rank)
    missing = named.difference(lines[best].cells)
    if not missing:
        return best

    name = min(missing)
    for line in lines[: max(best, guess) + 1]:
        for cell in line.cells:
            if cell and cell.lower() == name.lower():
                raise FormatError(
                    f"{file}: has no column {name!r}, but {cell!r}, which is in another letter "
                    "case; spell it the same in op.yaml"
                )
    raise FormatError(
        f"{file}: has no column {name!r}, only {', '.join(lines[best].cells)[:400]}; "
        "correct that name in op.yaml"
    )


def _refuse_repeated_columns(header: Line, file: str) -> None:
    """Raise FormatError if the header has two columns with the same name."""
    for name, count in Counter(filter(None, header.cells)).items():
        if count > 1:
            raise FormatError(f"{file}:{header.number}: the column {name!r} is repeated; keep one")


def _without_comments(header: list[str], lines: list[Line], file: str) -> Iterator[Line]:
    """Yield the lines that are rows. Raises FormatError for a line that may be either.

    For example, `#4711,32` may be a row that is commented out, or a row with a ticket's number.
    """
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
    header: list[str], columns: set[str], rows: list[Line], file: str
) -> None:
    """Raise FormatError if one column has both a number like `0,25` and one like `1.024`.

    In a locale with a decimal comma, the point separates thousands.
    """
    for position, name in enumerate(header):
        if name not in columns:
            continue
        line_by_cell = {line.cells[position]: line for line in rows if position < len(line.cells)}
        with_comma = next(filter(has_decimal_comma, line_by_cell), None)
        if with_comma is None:
            continue
        for cell, line in line_by_cell.items():
            if _may_be_grouped(cell, "."):
                raise FormatError(
                    f"{file}:{line.number}: {name} is {cell} here and {with_comma} elsewhere, so "
                    "the point may separate thousands; "
                    f"write {cell.replace('.', '')} or {cell.replace('.', ',')}"
                )


def _may_be_grouped(cell: str, separator: str) -> bool:
    """Return whether `separator` may separate thousands in a cell, as in `1.024`."""
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{separator}]\d{{3}}", cell) is not None


def _parse_cell(cell: str, delimiter: str) -> object:
    """Convert a cell's text to a number, a bool, None or a string."""
    # Spreadsheets use semicolons in exactly the locales that have a decimal comma.
    if has_decimal_comma(cell) and (delimiter == ";" or not _may_be_grouped(cell, ",")):
        cell = cell.replace(",", ".")
    value = scalar(cell)
    # Spreadsheets may write 64 as 64.0. A field of type float converts the integer back.
    is_whole = type(value) is float and value.is_integer() and abs(value) < 1 << 53
    return int(value) if is_whole else value


def _read_row(header: list[str], columns: set[str], line: Line, file: str, delimiter: str) -> Node:
    """Return a row as a mapping from the columns in `columns` to their cells that are not empty."""
    fields = {}
    for position, cell in enumerate(line.cells):
        if not cell:
            continue
        name = header[position] if position < len(header) else None
        if name is None or (name == "" and name in columns):
            raise FormatError(
                f"{file}:{line.number}: {cell[:40]!r} is under no column; name or remove it"
            )
        if name in columns:
            value = _parse_cell(cell, delimiter)
            spelling = "" if isinstance(value, str) else cell
            fields[name] = Node(value, file, line.number, cell=spelling)
    return Node(fields, file, line.number)
