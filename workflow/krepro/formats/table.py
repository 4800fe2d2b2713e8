"""A table of requests, as a person or a spreadsheet saves it.

It takes commas, semicolons or tabs, and passes over titles above the header, blank rows, `#`
comment rows, and columns called `note` or `comment`.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator

from krepro.errors import FormatError
from krepro.formats.text import decode, has_conflict_markers
from krepro.formats.yaml_text import Node, scalar

LARGEST_FILE = 16 << 20
_DELIMITERS = ",;\t|"
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks")
# A spreadsheet's `#N/A` or `#REF!` is a bad value, and must not drop its row in silence.
_COMMENT = re.compile(r"#(?!N/A$|[A-Z/0]+[!?]$|#*$)|```")
_COLUMN = re.compile(r"[A-Za-z_]\w*")

Line = tuple[int, list[str]]


def read(content: bytes, file: str) -> list[Node]:
    """One mapping for each row. An empty cell leaves its field out."""
    if len(content) > LARGEST_FILE:
        raise FormatError(f"{file}: is larger than {LARGEST_FILE >> 20} MiB; split it")
    if has_conflict_markers(content):
        raise FormatError(f"{file}: holds merge conflict markers; resolve them")
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FormatError(f"{file}: is a spreadsheet; save it as CSV")
    text = decode(content)
    try:
        lines = max((list(_lines(text, each)) for each in _DELIMITERS), key=_usual_width)
    except csv.Error as error:
        raise FormatError(f"{file}: {error}; save it as CSV") from None
    width = _usual_width(lines)
    start = next((n for n, (_, cells) in enumerate(lines) if _is_header(cells, width)), None)
    if start is None or start == len(lines) - 1:
        raise FormatError(
            f"{file}: needs a header of field names, such as N,C,K, and a row below it"
        )
    number, header = lines[start]
    for name, count in Counter(filter(None, header)).items():
        if count > 1:
            raise FormatError(f"{file}:{number}: the column {name!r} is repeated; keep one")
    return [_row(header, line, file) for line in lines[start + 1 :] if line[1] != header]


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not _COMMENT.match(cells[0]):
            yield reader.line_num, cells


def _usual_width(lines: list[Line]) -> int:
    widths = sorted(len(cells) for _, cells in lines)
    return widths[len(widths) // 2] if widths else 0


def _is_header(cells: list[str], width: int) -> bool:
    return len(cells) >= width and all(_COLUMN.fullmatch(cell) for cell in cells if cell)


def _row(header: list[str], line: Line, file: str) -> Node:
    number, cells = line
    fields = {}
    for position, cell in enumerate(cells):
        name = header[position] if position < len(header) else ""
        if cell and not name:
            raise FormatError(
                f"{file}:{number}: {cell[:40]!r} is under no column; name or remove it"
            )
        if cell and name.lower() not in _REMARKS:
            value = scalar(cell)
            # Spreadsheets write 64 as 64.0. A float field turns it back.
            is_whole = type(value) is float and value.is_integer() and abs(value) < 1 << 53
            fields[name] = Node(int(value) if is_whole else value, file, number)
    return Node(fields, file, number)
