"""Format the result of `krepro diff` for a terminal, or as Markdown, CSV or JSON."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict

import pandas as pd

from krepro.common import Json
from krepro.model.regression import Regression, RegressionKind
from krepro.reports import code_changes, findings, markdown
from krepro.reports.wording import MEASURE_HEADINGS, format_change, plural, printable, table_lines
from krepro.review.diff import KEY_COLUMNS, Diff
from krepro.review.review import Review

_WORST_SHOWN = 10
_LINES_PER_ROW = 5  # In Markdown, this many lines of instructions count as one row of a table.
_FORMULA_PREFIXES = tuple("=+-@\t\r")


def as_json(review: Review) -> Json:
    """Return the review as the keys of `krepro diff --json`."""
    diff = review.diff
    document = {
        "before": diff.before,
        "after": diff.after,
        **_count_changes(diff),
        **asdict(diff.assessment),
        "objects": json.loads(diff.objects.to_json(orient="records")),
        "same_objects": diff.same_objects,
        "warnings": diff.warnings,
        "descriptors": diff.descriptors,
    }
    if review.gate:
        document["accepted"] = [
            asdict(one.regression) | {"reason": one.reason, "file": one.file}
            for one in review.gate.accepted
        ]
    if review.code:
        by_object = review.code.by_object
        document["isa"] = {label: code_changes.as_json(by_object[label]) for label in by_object}
    return document


def as_csv(diff: Diff) -> str:
    """Return a CSV table with one row for each object that was added, removed or changed."""
    table = diff.objects.astype(object).map(_escape_formula)
    return table.to_csv(index=False, lineterminator="\n")


def as_terminal(review: Review) -> str:
    """Return the review, without its findings, as plain text with aligned columns."""
    parts = ["\n".join(summary_lines(review.diff))]
    for title, table in _sections(review):
        if len(table):
            parts.append("\n".join([f"{title}:", *table_lines(_rows_of(table))]))
    if lines := list(_instruction_lines(review)):
        parts.append("\n".join(["Instructions:", *lines]))
    return printable("\n\n".join(parts) + "\n")


def as_markdown(review: Review) -> str:
    """Return the review with its findings as Markdown, for a comment on a pull request."""
    summary = " ".join(summary_lines(review.diff))
    failures = [(finding.path, finding.message) for finding in review.findings]
    repairs = list(map(str, findings.merged_repairs(review.findings)))
    sections = [(title, table) for title, table in _sections(review) if len(table)]
    instructions = list(_instruction_lines(review))

    def render(most_rows: int) -> str:
        parts = [summary]
        if failures:
            table = pd.DataFrame(failures, columns=["path", "error"])
            parts += [
                f"### Failed, with {plural(len(failures), 'error')}",
                _markdown_table(table, most_rows),
            ]
            parts += [
                "To repair, from the workspace's root:",
                markdown.code_block(repairs[:most_rows]),
            ]
        for title, table in sections:
            parts += [f"### {title}", _markdown_table(table, most_rows)]
        if instructions:
            shown = instructions[: most_rows * _LINES_PER_ROW]
            parts += ["### Instructions", markdown.code_block(shown, "diff")]
            parts += _mention_rest(len(instructions) - len(shown))
        return "\n\n".join(parts) + "\n"

    return markdown.fitted(render)


def as_tables(diff: Diff) -> dict[str, list[list[str]]]:
    """Return the rows of each section that has any, by its title. The first row has the headings."""
    return {title: _rows_of(table) for title, table in _sections(Review(diff)) if len(table)}


def summary_lines(diff: Diff) -> Iterator[str]:
    """Yield the counts of the objects by what happened to them, and of the changed ones by how they fared."""
    counts = _count_changes(diff)
    after = diff.after[:12] if diff.after else "the working tree"
    yield (
        f"From {diff.before[:12]} to {after}: "
        f"{counts['added']} added, {counts['removed']} removed, {counts['changed']} changed "
        f"({counts['abi_changed']} in their ABI), {counts['unchanged']} unchanged."
    )
    fared = diff.assessment
    if fared.worse or fared.better or fared.same:
        yield (
            "In spills, scratch and occupancy: "
            f"{fared.worse} worse, {fared.better} better, {fared.same} the same."
        )


def _count_changes(diff: Diff) -> dict[str, int]:
    table = diff.objects
    return {
        "added": int((table.change == "added").sum()),
        "removed": int((table.change == "removed").sum()),
        "changed": int((table.change == "changed").sum()),
        "abi_changed": int((table.abi != "").sum()),
        "unchanged": diff.unchanged,
    }


def _instruction_lines(review: Review) -> Iterator[str]:
    for label, change in review.code.by_object.items() if review.code else ():
        yield from code_changes.as_lines(label, change)


def worst_objects(regressions: Iterable[Regression]) -> list[tuple[str, str]]:
    """Return the objects whose numbers got worse, the worst first, each with those numbers."""
    by_object: dict[str, list[str]] = {}
    for regression in sorted(regressions, key=lambda regression: -regression.factor):
        if regression.kind not in (RegressionKind.ABI, RegressionKind.REMOVED):
            by_object.setdefault(regression.object, []).append(regression.description)
    return [(label, "; ".join(descriptions)) for label, descriptions in by_object.items()]


def _sections(review: Review) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the title and the table of each section, the most important first."""
    diff = review.diff
    table = diff.objects
    worst = worst_objects(diff.assessment.regressions)
    title = f"The {_WORST_SHOWN} worst" if len(worst) > _WORST_SHOWN else "Worse"
    yield title, pd.DataFrame(worst[:_WORST_SHOWN], columns=["object", "regressions"])

    accepted = [
        (one.regression.object, one.regression.description, one.reason)
        for one in (review.gate.accepted if review.gate else ())
    ]
    yield "Accepted regressions", pd.DataFrame(accepted, columns=["object", "regression", "reason"])

    failures = set(review.findings)  # A gate lists stale folders among those.
    warnings = [f"{one.path}: {one.message}" for one in diff.staleness if one not in failures]
    stale = pd.DataFrame(warnings, columns=["warning"])
    yield "Stale folders, whose changes are missing from this diff; run `snakemake regen`", stale

    abi_changes = table.loc[table.abi != "", [*KEY_COLUMNS, "abi"]]
    yield "ABI changes, which host code must follow", abi_changes

    descriptors = pd.DataFrame(list(diff.descriptors.items()), columns=["op", "cause"])
    yield "Descriptors or archives changed", descriptors

    yield "Causes", table.groupby(["op", "change", "cause"]).size().reset_index(name="objects")

    for change in ("changed", "added", "removed"):
        rows = table[table.change == change]
        shown = rows[KEY_COLUMNS].copy()
        for name, heading in MEASURE_HEADINGS.items():
            shown[heading] = list(
                map(_format_measure, rows[f"{name}_before"], rows[f"{name}_after"])
            )
        if change == "changed":
            shown["cause"] = rows.cause
        yield change.capitalize(), shown

    same_objects = pd.DataFrame(list(diff.same_objects.items()), columns=["folder", "cause"])
    yield "New pointers to the same objects", same_objects


def _format_measure(before: int, after: int) -> str:
    return format_change(*(None if pd.isna(value) else value for value in (before, after)))


def _rows_of(table: pd.DataFrame) -> list[list[str]]:
    return [list(table.columns), *table.astype(str).to_numpy().tolist()]


def _markdown_table(table: pd.DataFrame, most_rows: int) -> str:
    shown = markdown.table(_rows_of(table.head(most_rows)))
    return "\n\n".join([shown, *_mention_rest(len(table) - most_rows)])


def _mention_rest(count: int) -> list[str]:
    return [f"And {count:,} more; `krepro diff` prints them all."] if count > 0 else []


def _escape_formula(cell: object) -> object:
    """Put a quote before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and cell.startswith(_FORMULA_PREFIXES):
        return f"'{cell}"
    return cell
