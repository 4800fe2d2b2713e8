"""Format what a regeneration prints: its plan, its failures and its summary."""

from collections.abc import Iterator, Sequence

from krepro.model.finding import Code, Finding
from krepro.model.repairs import CheckOut, Pull
from krepro.regen.compile import Failure
from krepro.regen.plan import Plan
from krepro.regen.record import SUMMARY, Summary
from krepro.reports.wording import plural

_MAX_LISTED = 10  # Longer lists are cut off, and the summary file has the rest.


def plan_lines(plan: Plan) -> Iterator[str]:
    """Yield why a folder is regenerated, and how many of its objects will be built."""
    for reason in plan.reasons:
        yield f"{reason.path}: {_describe_reason(reason)}"
    yield f"{plural(len(plan.tasks), 'object')} to build, {plan.unchanged} unchanged"


def failure_lines(failures: Sequence[Failure]) -> Iterator[str]:
    """Yield each distinct error once, followed by the objects that failed with it."""
    by_cause: dict[str, list[Failure]] = {}
    for failure in failures:
        by_cause.setdefault(failure.cause, []).append(failure)
    for cause, group in by_cause.items():
        yield f"error: {cause}"
        for failure in group[:_MAX_LISTED]:
            yield f"  {failure.label} ({failure.place})"
            yield f"    log: {failure.log}"
        if len(group) > _MAX_LISTED:
            yield f"  and {len(group) - _MAX_LISTED} more; see {SUMMARY}"


def scope_lines(summary: Summary) -> Iterator[str]:
    """Yield lines about what was not built, and about what was built but not recorded."""
    for reason, count in list(summary.skipped.items())[:_MAX_LISTED]:
        yield f"skipped {plural(count, 'row')}: {reason}"
    if len(summary.skipped) > _MAX_LISTED:
        yield f"and rows for {len(summary.skipped) - _MAX_LISTED} more reasons; see {SUMMARY}"
    for folder in summary.left_stale:
        yield f"{folder}: is still stale, as the filter `names` leaves some of its objects out"
    for path in summary.partial:
        yield f"{path}: holds the objects that did compile; their folder was not recorded"


def last_line(summary: Summary, seconds: float) -> str:
    """Return the closing line of a regeneration, with its counts and its duration."""
    counts = f"{summary.compiled} compiled, {summary.cached} cached, {summary.unchanged} unchanged"
    if summary.skipped:
        counts += f", {sum(summary.skipped.values())} skipped"
    if summary.failures:
        counts = f"{len(summary.failures)} FAILED, {counts}"
        if not (summary.recorded or summary.removed):
            return f"regen: {counts}; no folder or pointer was changed"
    folders = f"{plural(len(summary.recorded), 'folder')} recorded"
    if summary.removed:
        folders += f", {len(summary.removed)} removed"
    return f"regen: {counts}; {folders} in {seconds:.1f} s"


def _describe_reason(finding: Finding) -> str:
    """Return a finding's message, reworded as a reason to regenerate.

    A check's own advice on missing data does not fit a run that is about to build that data.
    """
    message = "has no data" if finding.code is Code.DATA_NOT_PULLED else finding.message
    if isinstance(finding.repair, Pull | CheckOut):
        return f"{message}; `{finding.repair}` would do without compiling"
    return message
