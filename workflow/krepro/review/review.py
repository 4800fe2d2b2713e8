"""Put together all that `krepro diff` says about two revisions."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.model.filters import Filters
from krepro.model.finding import Finding, errors_in
from krepro.model.progress import Progress
from krepro.model.regression import RegressionKind
from krepro.model.repairs import Repair, command
from krepro.model.workspace import Workspace
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.review import acceptances
from krepro.review.code_changes import ComparedObjects, compare_versions
from krepro.review.diff import Diff, diff
from krepro.review.gate import Gate, apply_gate


@dataclass(frozen=True, kw_only=True)
class ReviewRequest:
    """The revisions to compare, and what to do besides comparing their locks."""

    before: str  # a revision or a range
    after: str | None
    filters: Filters
    fail_on: Sequence[RegressionKind] = ()
    reason: str | None = None  # if given, the failing regressions are accepted for this reason
    isa_conditions: CompileConditions | None = None  # if given, the instructions are compared too


@dataclass
class Review:
    """The diff of two revisions, with the gate and the changed code if those were requested."""

    diff: Diff
    gate: Gate | None = None
    code: ComparedObjects | None = None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the author should know about acceptances


def review(workspace: Workspace, request: ReviewRequest, progress: Progress) -> Review:
    """Compare two revisions, and apply the gate and compare the instructions if asked to."""
    history = History(workspace)
    changed = diff(history, request.before, request.after, request.filters)
    result = Review(changed)

    if request.fail_on:
        regressions = changed.assessment.regressions
        accepted = list(acceptances.added_between(history, changed.before, changed.after))
        gate = apply_gate(request.fail_on, regressions, accepted)
        if request.reason:
            new = acceptances.write(workspace, changed.before, gate.failing, request.reason)
            paths = sorted({acceptance.file for acceptance in new})
            result.notes = [f"wrote {path}; commit it with this change" for path in paths]
            if not paths:
                result.notes = ["there is nothing to accept, so no file was written"]
            gate = apply_gate(request.fail_on, regressions, accepted + new)
        elif gate.failing and changed.after:
            for path in _find_uncommitted_acceptances(history, changed, gate):
                result.notes.append(
                    f"{path} accepts some of this, but is not in {changed.after[:12]}; commit it"
                )
        result.gate = gate
        # A stale lock may hide a regression, so it cannot pass.
        result.findings += errors_in(changed.staleness)
        result.findings += gate.findings(_accepting_command(history, request, changed))

    if request.isa_conditions:
        result.code = compare_versions(history, changed.changes, request.isa_conditions, progress)
        result.findings += result.code.findings
    return result


def _find_uncommitted_acceptances(history: History, changed: Diff, gate: Gate) -> list[str]:
    """Return the files of the working tree that would accept some of the failing regressions."""
    # The working tree is no part of this comparison, so a malformed file there is no error.
    with contextlib.suppress(KreproError):
        at_hand = acceptances.added_between(history, changed.before, None)
        paths = {one.file for one in apply_gate(gate.kinds, gate.failing, at_hand).accepted}
        return [
            path
            for path in sorted(paths)
            if history.read(changed.after, path) != history.read(None, path)
        ]
    return []


def _accepting_command(history: History, request: ReviewRequest, changed: Diff) -> Repair:
    """Return the command that accepts the failing regressions. The author must fill in `REASON`."""
    revisions = changed.before[:12]
    if changed.after and changed.after == history.git.head():
        # CI compares a merge with the tip of its base, which the author's branch may not contain.
        revisions += "...HEAD"
    elif changed.after:
        revisions += f"..{changed.after[:12]}"
    flags = [*request.filters.flags, "--fail-on", ",".join(request.fail_on)]
    return command("krepro", "diff", revisions, *flags, "--accept", "REASON")
