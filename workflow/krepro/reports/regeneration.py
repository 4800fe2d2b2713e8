"""What a regeneration tells people: before it starts, and at its end."""

from collections.abc import Iterator, Sequence

from krepro.model.finding import Code, Finding
from krepro.model.repairs import CheckOut, Pull
from krepro.regen.compile import Failure
from krepro.regen.plan import Plan
from krepro.regen.record import SUMMARY, Summary
from krepro.reports.wording import plural

_NAMED_FOR_A_CAUSE = 10


def plan_lines(plan: Plan) -> Iterator[str]:
    for reason in plan.reasons:
        yield f"{reason.path}: {_reason(reason)}"
    yield f"{plural(len(plan.tasks), 'object')} to build, {plan.unchanged} unchanged"


def failure_lines(failures: Sequence[Failure]) -> Iterator[str]:
    by_cause: dict[str, list[Failure]] = {}
    for failure in failures:
        by_cause.setdefault(failure.cause, []).append(failure)
    for cause, sharing in by_cause.items():
        yield f"error: {cause}"
        for failure in sharing[:_NAMED_FOR_A_CAUSE]:
            yield f"  {failure.label} ({failure.place})"
            yield f"    log: {failure.log}"
        if len(sharing) > _NAMED_FOR_A_CAUSE:
            yield f"  and {len(sharing) - _NAMED_FOR_A_CAUSE} more; see {SUMMARY}"


def scope_lines(summary: Summary) -> Iterator[str]:
    """What was not built, and what was built but not recorded."""
    for reason, count in list(summary.skipped.items())[:_NAMED_FOR_A_CAUSE]:
        yield f"skipped {plural(count, 'row')}: {reason}"
    if len(summary.skipped) > _NAMED_FOR_A_CAUSE:
        yield f"and rows for {len(summary.skipped) - _NAMED_FOR_A_CAUSE} more reasons; see {SUMMARY}"
    for folder in summary.left_stale:
        yield f"{folder}: is still stale, as `names` leaves some of its objects out"
    for folder in summary.partial:
        yield f"{folder}: has the good objects of that folder, which was not recorded"


def last_line(summary: Summary, seconds: float) -> str:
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


def _reason(finding: Finding) -> str:
    """A check's own advice on missing data does not fit a run that is about to make it."""
    message = "has no data" if finding.code is Code.DATA_NOT_PULLED else finding.message
    if isinstance(finding.repair, Pull | CheckOut):
        return f"{message}; `{finding.repair}` would do without compiling"
    return message
