"""`krepro diff` for a terminal, a pull request, a spreadsheet or a program."""

import json
import re
from collections.abc import Callable, Iterator

import pandas as pd

from krepro.common import Json
from krepro.history.diff import KEYS, Diff
from krepro.reports.wording import printable

_HEADINGS = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS",
    "scratch_bytes": "scratch",
    "spills": "spills",
    "occupancy": "occupancy",
    "bytes": "bytes",
}
_MARKDOWN_ROWS = 100  # of each table, since a comment on GitHub holds 65,536 characters


def counts(diff: Diff) -> dict[str, int]:
    table = diff.objects
    found = {
        change: int((table.change == change).sum()) for change in ("added", "removed", "changed")
    }
    return found | {"abi_changed": int((table.abi != "").sum()), "unchanged": diff.unchanged}


def as_json(diff: Diff) -> Json:
    objects = json.loads(diff.objects.to_json(orient="records"))
    revisions = {"before": diff.before, "after": diff.after}
    found = {"objects": objects, "same_objects": diff.same_objects, "warnings": diff.warnings}
    return revisions | counts(diff) | found | {"descriptors": diff.descriptors}


def as_csv(diff: Diff) -> str:
    def inert(cell: object) -> object:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell

    return diff.objects.astype(object).map(inert).to_csv(index=False, lineterminator="\n")


def as_terminal(diff: Diff) -> str:
    def lay_out(table: pd.DataFrame) -> str:
        rows = [list(table.columns), *table.astype(str).to_numpy().tolist()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)

    return printable(_document(diff, "{}:", lay_out))


def as_markdown(diff: Diff) -> str:
    def escape(cell: object) -> str:
        # As entities, so that nothing becomes markup, a mention or a link.
        text = re.sub(
            r"[&<>|`*\[\]\\@#~:$!\n]|(?<!\w)_|_(?!\w)",
            lambda m: f"&#{ord(m[0])};",
            printable(str(cell)),
        )
        return text.replace("-&#62;", "→")

    def lay_out(table: pd.DataFrame) -> str:
        shown = table.head(_MARKDOWN_ROWS).map(escape).to_numpy().tolist()
        lines = [
            "| " + " | ".join(row) + " |"
            for row in (list(table.columns), ["---"] * table.shape[1], *shown)
        ]
        if len(table) > _MARKDOWN_ROWS:
            lines.append(f"\nAnd {len(table) - _MARKDOWN_ROWS} more; `--format csv` has them all.")
        return "\n" + "\n".join(lines)

    return _document(diff, "### {}", lay_out)


def _document(diff: Diff, heading: str, lay_out: Callable[[pd.DataFrame], str]) -> str:
    tally = counts(diff)
    summary = (
        f"From {diff.before[:12]} to {diff.after[:12] if diff.after else 'the working tree'}: "
        f"{tally['added']} added, {tally['removed']} removed, {tally['changed']} changed "
        f"({tally['abi_changed']} in their ABI), {tally['unchanged']} unchanged."
    )
    parts = [
        f"{heading.format(title)}\n{lay_out(table)}"
        for title, table in _sections(diff)
        if len(table)
    ]
    return "\n\n".join([summary, *parts]) + "\n"


def _sections(diff: Diff) -> Iterator[tuple[str, pd.DataFrame]]:
    table = diff.objects
    stale = pd.DataFrame(diff.warnings, columns=["warning"])
    yield "Stale, so its changes are not counted; run `snakemake regen`", stale
    yield "ABI changes, which host code must follow", table.loc[table.abi != "", [*KEYS, "abi"]]
    shipping = pd.DataFrame(list(diff.descriptors.items()), columns=["op", "through"])
    yield "Descriptors or archives changed", shipping
    yield "Causes", table.groupby(["op", "change", "cause"]).size().reset_index(name="objects")
    for change in ("changed", "added", "removed"):
        rows = table[table.change == change]
        shown = rows[KEYS].copy()
        for name, heading in _HEADINGS.items():
            shown[heading] = list(map(_movement, rows[f"{name}_before"], rows[f"{name}_after"]))
        if change == "changed":
            shown["cause"] = rows.cause
        yield change.capitalize(), shown
    same = pd.DataFrame(list(diff.same_objects.items()), columns=["folder", "cause"])
    yield "New pointers to the same objects", same


def _movement(before: int, after: int) -> str:
    """`4 -> 8`, or one number if it stayed, or if the object is on one side only."""
    known = [str(value) for value in (before, after) if not pd.isna(value)]
    return " -> ".join(dict.fromkeys(known))
