"""Applies the `table` key of a row, which turns selected rows and columns of a CSV file into rows."""

import fnmatch
from collections.abc import Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import table
from krepro.formats.yaml_text import Node, key_text
from krepro.model.op_files import ReadFile
from krepro.model.schema import validate_row

# These are probably meant as a row's own keys. All-capital forms are allowed, as they may be macros.
_MISCAPITALIZED_KEYS = ("Name", "Priority", "Targets")


def allows_merging(setting: Node) -> bool:
    """Return whether a `table` setting has `merge: true`."""
    return isinstance(setting.value, dict) and bool(setting.get("merge", False))


def read_rows(setting: Node, read_file: ReadFile) -> Iterator[tuple[Node, Json]]:
    """Yield each selected row of a table, together with its cells that only `where` uses."""
    keys = setting.plain() if isinstance(setting.value, dict) else {}
    file, content = read_file(setting["file"] if keys else setting)
    where = keys.get("where", {})
    rename = keys.get("rename", {})
    requested = {*keys.get("columns", ()), *rename}
    ignored = set(keys.get("ignore", ()))
    # A column that only selects rows does not become a field.
    filter_columns = where.keys() - requested - ignored
    ignored |= filter_columns

    rows = table.read(content, file, requested | ignored, only="columns" in keys)
    if where:
        rows = [row for row in rows if _matches_where(row, where)]
    if not rows:
        raise setting["where"].error(f"no row of {file} fits `where`; correct it")
    for row in rows:
        renamed = _rename_columns(row, rename, ignored, file)
        validate_row(renamed)
        yield renamed, {key: row[key].value for key in filter_columns if key in row.value}


def _rename_columns(row: Node, rename: dict[str, str], ignored: set[str], file: str) -> Node:
    """Return a row without the ignored columns, and with the others under their fields' names."""
    fields: dict[str, Node] = {}
    for column, cell in row.value.items():
        if column in ignored:
            continue
        field = rename.get(column, column)
        if field in _MISCAPITALIZED_KEYS:
            raise FormatError(
                f"{file}: the column {column!r} is {field.lower()!r} in another letter case; "
                "spell it that way, or `rename` it"
            )
        if field in fields:
            raise row.error(f"two columns give the field {field}; ignore one")
        fields[field] = cell
    return replace(row, value=fields) if rename or ignored else row


def _matches_where(row: Node, where: Json) -> bool:
    return all(_cell_matches(row.value.get(column), wanted) for column, wanted in where.items())


def _cell_matches(cell: Node | None, wanted: object) -> bool:
    """Return whether a cell's text or parsed value matches a pattern, or any of a list of them."""
    spellings = {cell.cell or cell.value, key_text(cell.value)} if cell else {""}
    patterns = wanted if isinstance(wanted, list) else [wanted]
    for pattern in patterns:
        escaped = key_text(pattern).replace("[", "[[]")  # A bracket in a pattern is plain text.
        if fnmatch.filter(spellings, escaped):
            return True
    return False
