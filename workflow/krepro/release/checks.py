"""Run lint and numerics for a release, and give each object its results."""

from dataclasses import dataclass, field, replace

from krepro.common.inputs import Inputs
from krepro.common.responses import CasePassed, CasesRun, Uncovered
from krepro.lint.recorded import lint_folders, subjects_of
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, Severity, errors_in
from krepro.model.progress import Progress, Step
from krepro.model.workspace import Workspace
from krepro.numerics.findings import findings_of
from krepro.numerics.runs import run_on_cpu
from krepro.numerics.subjects import select_subjects
from krepro.release.results import Result
from krepro.workspace.folder_state import FolderState

_UNCHECKED_CODES = (Code.LINT_NOT_CHECKED, Code.LINT_UNREADABLE)


@dataclass
class Outcome:
    """The findings of one check. If none is an error, `results` has every object, by its path."""

    findings: list[Finding] = field(default_factory=list)
    results: dict[str, Result] = field(default_factory=dict)
    inputs: set[Inputs] = field(default_factory=set)  # what each run of a reference looked at


def check_lint(
    workspace: Workspace, states: list[FolderState], jobs: int | None, progress: Progress
) -> Outcome:
    """Lint the objects of folders that have passed the audit."""
    summary = lint_folders(workspace, states, jobs, progress)
    outcome = Outcome()
    by_path = {}
    for accepted in summary.accepted:
        if accepted.finding.code not in _UNCHECKED_CODES:
            by_path[accepted.finding.path] = Result.ACCEPTED
    for finding in (*summary.findings, *(accepted.finding for accepted in summary.accepted)):
        if finding.code in _UNCHECKED_CODES:
            by_path[finding.path] = Result.NOT_CHECKED
    for finding in summary.findings:
        if finding.site and finding.code not in _UNCHECKED_CODES:
            by_path[finding.path] = Result.HAS_FINDINGS
        # As for `publish`, a target that lint has no rules for is no error.
        has_no_rules = finding.site and finding.site.rule == "target"
        outcome.findings.append(
            replace(finding, severity=Severity.WARNING) if has_no_rules else finding
        )

    for state in states:
        of_the_folder = by_path.get(state.folder.path, Result.PASSED)
        for subject in subjects_of(workspace, state):
            was_linted = subject.built.name in state.data.sound
            default = of_the_folder if was_linted else Result.NOT_CHECKED
            outcome.results[subject.path] = by_path.get(subject.path, default)
    return outcome


def check_numerics(
    workspace: Workspace, states: list[FolderState], jobs: int | None, progress: Progress
) -> Outcome:
    """Run the objects of each op that has a reference on the machine engine."""
    outcome = Outcome()
    folders = []
    for state in states:
        has_reference = workspace.ops[state.folder.op_path].reference is not None
        if has_reference:
            folders.append(state.folder)
        for subject in subjects_of(workspace, state):
            until_run = Result.NOT_CHECKED if has_reference else Result.NO_REFERENCE
            outcome.results[subject.path] = until_run

    subjects = select_subjects(workspace, folders, Filters())
    outcome.findings += errors_in(subjects.findings)
    for done, run in enumerate(run_on_cpu(workspace, subjects.runnable, jobs), start=1):
        findings = findings_of(run)
        outcome.findings += findings
        has_failed = bool(errors_in(findings))
        if not has_failed:
            assert isinstance(run.outcome, CasesRun | Uncovered)
            outcome.results[run.subject.path] = _result_of(run.outcome)
            outcome.inputs.add(run.outcome.observation.inputs)
        event = "FAILED" if has_failed else outcome.results[run.subject.path]
        progress(Step(done, len(subjects.runnable), event, run.subject.task.label, has_failed))
    outcome.findings.sort(key=lambda finding: finding.path)
    return outcome


def _result_of(outcome: CasesRun | Uncovered) -> Result:
    """Return the result of a run that has no error."""
    if isinstance(outcome, Uncovered):
        return Result.NOT_COVERED
    cases = [case.outcome for case in outcome.results if isinstance(case.outcome, CasePassed)]
    is_sampled = any(case.workgroups_run < case.workgroups for case in cases)
    if any(case.allowed for case in cases):
        return Result.SAMPLED_AND_ALLOWED if is_sampled else Result.HAZARD_ALLOWED
    return Result.SAMPLED if is_sampled else Result.PASSED
