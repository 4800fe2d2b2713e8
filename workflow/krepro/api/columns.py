"""Declares the columns of the tables, with their pandas types."""

from collections.abc import Mapping, Sequence

import pandas as pd

from krepro.model.measures import Measures

# A figure that a lock may lack is nullable.
_MEASURES = dict.fromkeys(Measures._fields, "int64") | {"agprs": "Int64", "occupancy": "Int64"}

CATALOG = {
    "op": "string",
    "target": "string",
    "name": "string",
    "kernel": "string",
    "sha256": "string",
    **_MEASURES,
    "vgpr_spills": "int64",
    "sgpr_spills": "int64",
    "wave_size": "int64",
    "arguments": "int64",
    "priority": "int64",
    "producer": "string",
    "has_source": "bool",
    "is_altered": "bool",
    "file": "string",
    "spec": "object",
}

HISTORY = {
    "commit": "string",
    "date": "datetime64[s, UTC]",
    "author": "string",
    "subject": "string",
    "object": "string",
    "op": "string",
    "target": "string",
    "name": "string",
    "change": "string",
    "cause": "string",
    "abi": "string",
    "regressions": "string",
    "renamed_from": "string",
    "sha256": "string",
    **dict.fromkeys(_MEASURES, "Int64"),
}


def table_of(rows: Sequence[Sequence[object]], types: Mapping[str, str]) -> pd.DataFrame:
    """Return rows as a table. Its columns have these names and types even if there is no row."""
    columns = zip(*rows, strict=True) if rows else ([] for _ in types)
    return pd.DataFrame(
        {
            name: pd.Series(list(values), dtype=types[name])
            for name, values in zip(types, columns, strict=True)
        }
    )
