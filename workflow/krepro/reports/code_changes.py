"""Format the instructions that changed, for `krepro diff --isa` and `krepro diff FILE FILE`."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.disassembly.changes import Change, CodeChange, FunctionChange
from krepro.reports.wording import format_change, plural

_MOST_METADATA_FIELDS = 3


def as_json(change: CodeChange) -> Json:
    """Return one object's changes, with the `verdict` that sums them up."""
    return {"verdict": _verdict_of(change), **asdict(change)}


def as_lines(label: str, change: CodeChange) -> Iterator[str]:
    """Yield one object's changes. That is a single line unless some instruction really differs."""
    verdict = _verdict_of(change)
    if verdict == "metadata":
        fields = "; ".join(change.metadata[:_MOST_METADATA_FIELDS])
        if len(change.metadata) > _MOST_METADATA_FIELDS:
            fields += "; and more"
        yield f"{label}: the instructions are the same, and only metadata differs" + (
            f" ({fields})" if fields else ""
        )
    elif verdict == "registers":
        yield f"{label}: only registers were renamed"
    else:
        for function in change.functions:
            yield from _function_lines(label, function)
        same = "" if change.functions else "the instructions are the same, but "
        for difference in change.data:
            yield f"{label}: {same}{difference}"


def _verdict_of(change: CodeChange) -> str:
    """Return the weightiest kind of difference: `instructions`, `data`, `registers` or `metadata`."""
    if any(function.change is not Change.REGISTERS_RENAMED for function in change.functions):
        return "instructions"
    if change.data:
        return "data"
    return "registers" if change.functions else "metadata"


def _function_lines(label: str, function: FunctionChange) -> Iterator[str]:
    head = f"{label}, {function.name}"
    if function.change is Change.REGISTERS_RENAMED:
        yield f"{head}: its registers were renamed"
        return
    totals = [sum(side) for side in zip(*function.classes.values(), strict=True)]
    counts = [
        f"{name} {format_change(*pair)}" for name, pair in function.classes.items() if any(pair)
    ]
    state = "" if function.change is Change.CHANGED else f"{function.change}, "
    yield f"{head}: {state}{format_change(*totals)} instructions ({', '.join(counts)})"
    yield from function.lines
    if function.omitted_lines:
        rest = plural(function.omitted_lines, "more changed line")
        yield f"... and {rest}; select this object with --names to see all"
