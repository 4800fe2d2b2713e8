"""Format the instructions that changed, for `krepro diff --isa` and `krepro diff FILE FILE`."""

from collections.abc import Iterator
from dataclasses import asdict

from krepro.common import Json
from krepro.disassembly.changes import CodeVerdict, FunctionDiff, FunctionStatus, ObjectCodeDiff
from krepro.reports.wording import format_change, plural

_MOST_METADATA_FIELDS = 3


def as_json(change: ObjectCodeDiff) -> Json:
    """Return one object's changes, with the `verdict` that sums them up."""
    return {"verdict": change.verdict, **asdict(change)}


def as_lines(label: str, change: ObjectCodeDiff) -> Iterator[str]:
    """Yield one object's changes. That is a single line unless some instruction really differs."""
    fields = "; ".join(change.metadata[:_MOST_METADATA_FIELDS])
    if len(change.metadata) > _MOST_METADATA_FIELDS:
        fields += "; and more"
    if change.verdict is CodeVerdict.METADATA:
        details = f" ({fields})" if fields else ""
        yield f"{label}: the instructions are the same, and only metadata differs{details}"
    elif change.verdict is CodeVerdict.REGISTERS and fields:
        yield f"{label}: registers were renamed, and metadata differs ({fields})"
    elif change.verdict is CodeVerdict.REGISTERS:
        yield f"{label}: only registers were renamed"
    else:
        for function in change.functions:
            yield from _function_lines(label, function)
        same = "" if change.functions else "the instructions are the same, but "
        for difference in change.data:
            yield f"{label}: {same}{difference}"


def _function_lines(label: str, function: FunctionDiff) -> Iterator[str]:
    head = f"{label}, {function.name}"
    if function.change is FunctionStatus.REGISTERS_RENAMED:
        yield f"{head}: its registers were renamed"
        return
    totals = [sum(side) for side in zip(*function.classes.values(), strict=True)]
    counts = [
        f"{name} {format_change(*pair)}" for name, pair in function.classes.items() if any(pair)
    ]
    state = "" if function.change is FunctionStatus.CHANGED else f"{function.change}, "
    yield f"{head}: {state}{format_change(*totals)} instructions ({', '.join(counts)})"
    yield from function.lines
    if function.omitted_lines:
        rest = plural(function.omitted_lines, "more changed line")
        yield f"... and {rest}; select this object with --names to see all"
