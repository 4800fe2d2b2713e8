"""Put together all that `krepro diff` says about two revisions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from krepro.model.filters import Filters
from krepro.model.finding import Finding, errors_in
from krepro.model.progress import Progress
from krepro.model.regression import Kind
from krepro.model.repairs import Repair, command
from krepro.model.workspace import Workspace
from krepro.provenance.recompile import CompileConditions
from krepro.provenance.revisions import History
from krepro.review import acceptances
from krepro.review.code_changes import CodeChanges, compare_versions
from krepro.review.diff import Diff, diff
from krepro.review.gate import Gate, apply_gate


@dataclass(frozen=True, kw_only=True)
class Question:
    """What a reviewer asks about a change."""

    before: str  # a revision or a range
    after: str | None
    filters: Filters
    fail_on: Sequence[Kind] = ()
    reason: str | None = None  # if given, the failing regressions are accepted for this reason
    compiling: CompileConditions | None = None  # if given, the instructions are compared too


@dataclass
class Review:
    """The answer. It has a gate and the changed code only if they were asked for."""

    diff: Diff
    gate: Gate | None = None
    code: CodeChanges | None = None
    findings: list[Finding] = field(default_factory=list)
    written: list[str] = field(default_factory=list)  # the files of acceptances


def review(workspace: Workspace, question: Question, progress: Progress) -> Review:
    """Compare two revisions, and apply the gate and compare the instructions if asked to."""
    history = History(workspace)
    changed = diff(history, question.before, question.after, question.filters)
    result = Review(changed)

    if question.fail_on:
        regressions = changed.assessment.regressions
        accepted = list(acceptances.added_between(history, changed.before, changed.after))
        gate = apply_gate(question.fail_on, regressions, accepted)
        if question.reason:
            new = acceptances.write(workspace, changed.before, gate.failing, question.reason)
            result.written = sorted({acceptance.file for acceptance in new})
            gate = apply_gate(question.fail_on, regressions, accepted + new)
        result.gate = gate
        # A stale lock may hide a regression, so it cannot pass.
        result.findings += errors_in(changed.staleness)
        result.findings += gate.findings(_accepting_command(question, changed))

    if question.compiling:
        result.code = compare_versions(history, changed.changes, question.compiling, progress)
        result.findings += result.code.findings
    return result


def _accepting_command(question: Question, changed: Diff) -> Repair:
    """Return the command that accepts the failing regressions. The author must fill in `REASON`."""
    base = changed.before[:12]
    # CI compares a merge with the tip of its base, which the author's branch may not contain.
    revisions = f"{base}...HEAD" if changed.after else base
    flags = [*question.filters.flags, "--fail-on", ",".join(question.fail_on)]
    return command("krepro", "diff", revisions, *flags, "--accept", "REASON")
