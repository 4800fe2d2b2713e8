"""Format the result of `krepro diff` for a terminal, or as Markdown, CSV or JSON."""

import json
import re
from collections.abc import Callable, Iterator

import pandas as pd

from krepro.common import Json
from krepro.history.diff import KEY_COLUMNS, Diff
from krepro.reports.wording import printable, table_lines

_MEASURE_HEADINGS = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS",
    "scratch_bytes": "scratch",
    "spills": "spills",
    "occupancy": "occupancy",
    "bytes": "bytes",
}
# Each table is cut off after this many rows, since a comment on GitHub holds 65,536 characters.
_MAX_MARKDOWN_ROWS = 100
# The characters that could start markup, a mention or a link. An underscore inside a word cannot.
_MARKDOWN_SPECIAL = re.compile(r"[&<>|`*\[\]\\@#~:$!\n]|(?<!\w)_|_(?!\w)")
_FORMULA_PREFIXES = tuple("=+-@\t\r")


def as_json(diff: Diff) -> Json:
    """Return the diff as the keys of `krepro diff --json`."""
    return {
        "before": diff.before,
        "after": diff.after,
        **_count_changes(diff),
        "objects": json.loads(diff.objects.to_json(orient="records")),
        "same_objects": diff.same_objects,
        "warnings": diff.warnings,
        "descriptors": diff.descriptors,
    }


def as_csv(diff: Diff) -> str:
    """Return a CSV table with one row for each object that was added, removed or changed."""
    table = diff.objects.astype(object).map(_escape_formula)
    return table.to_csv(index=False, lineterminator="\n")


def as_terminal(diff: Diff) -> str:
    """Return the diff as plain text with aligned columns."""
    return printable(_format_document(diff, "{}:", _format_terminal_table))


def as_markdown(diff: Diff) -> str:
    """Return the diff as Markdown, for a comment on a pull request."""
    return _format_document(diff, "### {}", _format_markdown_table)


def _count_changes(diff: Diff) -> dict[str, int]:
    table = diff.objects
    return {
        "added": int((table.change == "added").sum()),
        "removed": int((table.change == "removed").sum()),
        "changed": int((table.change == "changed").sum()),
        "abi_changed": int((table.abi != "").sum()),
        "unchanged": diff.unchanged,
    }


def _format_document(
    diff: Diff, heading_template: str, format_table: Callable[[pd.DataFrame], str]
) -> str:
    """Return a summary line, followed by each section that has any rows."""
    counts = _count_changes(diff)
    after = diff.after[:12] if diff.after else "the working tree"
    parts = [
        f"From {diff.before[:12]} to {after}: "
        f"{counts['added']} added, {counts['removed']} removed, {counts['changed']} changed "
        f"({counts['abi_changed']} in their ABI), {counts['unchanged']} unchanged."
    ]
    for title, table in _sections(diff):
        if len(table):
            parts.append(f"{heading_template.format(title)}\n{format_table(table)}")
    return "\n\n".join(parts) + "\n"


def _sections(diff: Diff) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the title and the table of each section, the most important first."""
    table = diff.objects
    stale = pd.DataFrame(diff.warnings, columns=["warning"])
    yield "Stale folders, whose changes are missing from this diff; run `snakemake regen`", stale

    abi_changes = table.loc[table.abi != "", [*KEY_COLUMNS, "abi"]]
    yield "ABI changes, which host code must follow", abi_changes

    descriptors = pd.DataFrame(list(diff.descriptors.items()), columns=["op", "cause"])
    yield "Descriptors or archives changed", descriptors

    yield "Causes", table.groupby(["op", "change", "cause"]).size().reset_index(name="objects")

    for change in ("changed", "added", "removed"):
        rows = table[table.change == change]
        shown = rows[KEY_COLUMNS].copy()
        for name, heading in _MEASURE_HEADINGS.items():
            shown[heading] = list(
                map(_format_measure, rows[f"{name}_before"], rows[f"{name}_after"])
            )
        if change == "changed":
            shown["cause"] = rows.cause
        yield change.capitalize(), shown

    same_objects = pd.DataFrame(list(diff.same_objects.items()), columns=["folder", "cause"])
    yield "New pointers to the same objects", same_objects


def _format_measure(before: int, after: int) -> str:
    """Return `4 -> 8`, or a single number if it is unchanged or is known on one side only."""
    known = [str(value) for value in (before, after) if not pd.isna(value)]
    return " -> ".join(dict.fromkeys(known))


def _format_terminal_table(table: pd.DataFrame) -> str:
    rows = [list(table.columns), *table.astype(str).to_numpy().tolist()]
    return "\n".join(table_lines(rows))


def _format_markdown_table(table: pd.DataFrame) -> str:
    rows = [list(table.columns), ["---"] * len(table.columns)]
    rows += table.head(_MAX_MARKDOWN_ROWS).map(_escape_markdown).to_numpy().tolist()
    lines = ["| " + " | ".join(row) + " |" for row in rows]
    if len(table) > _MAX_MARKDOWN_ROWS:
        lines.append(f"\nAnd {len(table) - _MAX_MARKDOWN_ROWS} more; `--format csv` has them all.")
    return "\n" + "\n".join(lines)


def _escape_markdown(cell: object) -> str:
    """Return a cell's text with Markdown's special characters replaced by HTML entities."""
    text = _MARKDOWN_SPECIAL.sub(lambda match: f"&#{ord(match[0])};", printable(str(cell)))
    return text.replace("-&#62;", "→")


def _escape_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell
