"""The key `table` of a row: which rows and columns of someone's CSV file count, and as which fields."""

import fnmatch
from collections.abc import Callable, Iterator
from dataclasses import replace

from krepro.common import Json
from krepro.errors import FormatError
from krepro.formats import table
from krepro.formats.yaml_text import Node, key_text
from krepro.model.schema import validate_row

_IN_ANOTHER_CASE = ("Name", "Priority", "Targets")  # in capitals they may well be macros


def merges(setting: Node) -> bool:
    return isinstance(setting.value, dict) and bool(setting.get("merge", False))


def rows_of(
    setting: Node, read_file: Callable[[Node], tuple[str, bytes]]
) -> Iterator[tuple[Node, Json]]:
    """Yield each row, with the values in it that only `where` has looked at."""
    keys = setting.plain() if isinstance(setting.value, dict) else {}
    file, content = read_file(setting["file"] if keys else setting)
    where = keys.get("where", {})
    rename = keys.get("rename", {})
    chosen = {*keys["columns"], *rename} if "columns" in keys else None
    ignored = set(keys.get("ignore", ()))
    named = {*where, *rename, *ignored, *(chosen or ())}
    # A column that only picks rows is no field, unless it is asked for.
    only_picking = where.keys() - rename.keys() - (chosen or set()) - ignored
    ignored |= only_picking

    rows = table.read(content, file, named, only=chosen is not None)
    rows = [row for row in rows if all(_fits(row, *wanted) for wanted in where.items())]
    if not rows:
        raise setting["where"].error(f"no row of {file} fits `where`; correct it")
    for row in rows:
        fields: dict[str, Node] = {}
        for column, cell in row.value.items():
            field = rename.get(column, column)
            if field in _IN_ANOTHER_CASE and column not in ignored:
                raise FormatError(
                    f"{file}: the column {column!r} is {field.lower()!r} in another letter case; "
                    "spell it that way, or `rename` it"
                )
            if column not in ignored and fields.setdefault(field, cell) is not cell:
                raise row.error(f"two columns give the field {field}; ignore one")
        renamed = replace(row, value=fields)
        validate_row(renamed)
        yield renamed, {key: row[key].value for key in only_picking if key in row.value}


def _fits(row: Node, column: str, wanted: object) -> bool:
    cell = row.value.get(column)
    spellings = {cell.cell or cell.value, key_text(cell.value)} if cell else {""}
    patterns = map(key_text, wanted if isinstance(wanted, list) else [wanted])
    return any(fnmatch.filter(spellings, pattern.replace("[", "[[]")) for pattern in patterns)
