"""Format the result of `krepro diff` for two libraries, archives or wheels, as text or as JSON."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.model.measures import Measures, measure_object
from krepro.reports import code_changes
from krepro.reports.wording import MEASURE_HEADINGS, format_change, left_out_phrases, table_lines
from krepro.review.container_diff import ContainerDiff, ObjectPair, Side
from krepro.review.pairing import InnerObject

_CHANGES = ("changed", "added", "removed")


def as_json(diff: ContainerDiff) -> Json:
    """Return the diff as the keys of `--json`."""
    counts = Counter(map(_change_of, diff.changes))
    objects = [
        {
            "change": _change_of(pair),
            "before": _object_as_json(pair.old),
            "after": _object_as_json(pair.new),
        }
        for pair in diff.changes
    ]
    fields = {
        "before": _side_as_json(diff.old),
        "after": _side_as_json(diff.new),
        **{change: counts[change] for change in _CHANGES},
        "unchanged": diff.unchanged,
        "objects": objects,
        **asdict(diff.assessment),
    }
    if diff.code is not None:
        fields["isa"] = {name: code_changes.as_json(code) for name, code in diff.code.items()}
    return fields


def as_lines(diff: ContainerDiff) -> Iterator[str]:
    """Yield the counts, a table of the objects that differ, the regressions and the instructions."""
    counts = Counter(map(_change_of, diff.changes))
    totals = [f"{counts[change]:,} {change}" for change in _CHANGES]
    totals.append(f"{diff.unchanged:,} unchanged")
    if diff.old.findings or diff.new.findings:
        totals.append(f"{len(diff.old.findings) + len(diff.new.findings):,} NOT READ")
    yield f"From {diff.old.path} to {diff.new.path}: {', '.join(totals)}"
    for side in (diff.old, diff.new):
        if phrases := ", ".join(left_out_phrases(side.left_out)):
            yield f"In {side.path}: {phrases}"
    if diff.changes:
        yield ""
        yield from table_lines(
            [["", "object", "kernels", *MEASURE_HEADINGS.values()], *map(_row, diff.changes)]
        )
    if diff.assessment.regressions:
        yield ""
        yield "Worse:"
        yield from (f"  {one.object}: {one.description}" for one in diff.assessment.regressions)
    for name, code in (diff.code or {}).items():
        yield ""
        yield from code_changes.as_lines(name, code)


def _change_of(pair: ObjectPair) -> str:
    if pair.old and pair.new:
        return "changed"
    return "added" if pair.new else "removed"


def _row(pair: ObjectPair) -> list[str]:
    names = " -> ".join(dict.fromkeys(one.name for one in pair if one))
    kernels = format_change(*(len(one.kernels) if one else None for one in pair))
    measures = [_measure(one) if one else None for one in pair]
    figures = [
        format_change(*(getattr(side, name, None) for side in measures))
        for name in MEASURE_HEADINGS
    ]
    return [_change_of(pair), names, kernels, *figures]


def _measure(inner: InnerObject) -> Measures:
    return measure_object(inner.built, inner.target)


def _side_as_json(side: Side) -> Json:
    return {"path": side.path, "objects": len(side.objects), "left_out": asdict(side.left_out)}


def _object_as_json(inner: InnerObject | None) -> Json | None:
    if inner is None:
        return None
    return {
        "name": inner.name,
        "sha256": inner.built.sha256,
        "target": inner.target,
        "kernels": len(inner.kernels),
        **_measure(inner)._asdict(),
    }
