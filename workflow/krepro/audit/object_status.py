"""Give each object a status, from the audit and from the cached results of lint and numerics."""

import contextlib
import enum
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.lint.recorded import Subject, Tally, subjects_of
from krepro.lint.runs import fetch_bundles, fetch_shared, load_cached
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.op import Op
from krepro.model.progress import ignore_progress
from krepro.model.workspace import Workspace
from krepro.numerics import findings as numerics_findings
from krepro.numerics import runs
from krepro.numerics.subjects import current_subjects
from krepro.workspace.folder_state import FolderState

# An error with one of these codes does not reflect on the folder's other objects.
_PER_OBJECT_CODES = (Code.DATA_NOT_PULLED, Code.STALE_SOURCE, Code.STALE_ROW)


class Integrity(enum.StrEnum):
    """Whether an object's record, sources and bytes agree with each other."""

    VERIFIED = "verified"
    NOT_READ = "not read"
    STALE = "stale"
    DAMAGED = "damaged"
    IN_A_FAILED_FOLDER = "in a failed folder"


class NumericsResult(enum.StrEnum):
    """The result of checking an object against its op's reference."""

    PASSED = "passed"
    FAILED = "failed"
    COULD_NOT_CHECK = "could not check"
    NOT_RUN = "not run"
    NOT_COVERED = "not covered"
    NO_REFERENCE = "no reference"


class LintResult(enum.StrEnum):
    """The result of linting an object."""

    CLEAN = "clean"
    ACCEPTED = "accepted"  # its op accepts every finding
    FAULTY = "has findings"
    COULD_NOT_CHECK = "could not check"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class ObjectStatus:
    """The integrity of one object, and its results of lint and of numerics."""

    integrity: Integrity
    lint: LintResult
    numerics: NumericsResult


@dataclass
class Statuses:
    """Each object's status by its path, and what lint and numerics have recorded against them."""

    by_path: dict[str, ObjectStatus] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def statuses_of(workspace: Workspace, states: list[FolderState]) -> Statuses:
    """Return the status of every recorded object in the inspected folders."""
    result = Statuses()
    for state in states:
        if state.lock is None:
            continue
        op = workspace.ops[state.folder.op_path]
        recorded = _recorded_numerics(workspace, state)
        requests = [subject.request() for subject in subjects_of(workspace, state)]
        fetch_bundles([requests])
        fetch_shared(requests)
        integrities = _integrities(state)
        for subject in subjects_of(workspace, state):
            path = subject.path
            lint, lint_findings = _recorded_lint(subject)
            numerics = _numerics_result(op, recorded.get(path))
            result.by_path[path] = ObjectStatus(integrities[path], lint, numerics)
            # As for `publish`, a target that lint has no rules for is no error.
            result.findings += [
                one for one in lint_findings if one.site and one.site.rule != "target"
            ]
            if numerics in (NumericsResult.FAILED, NumericsResult.NOT_COVERED):
                result.findings += recorded[path]
    return result


def _integrities(state: FolderState) -> dict[str, Integrity]:
    """Return the integrity of each object of a folder, by the object's path."""
    assert state.lock is not None
    objects = {f"{state.folder.path}/{built.file}": built for built in state.lock.objects.values()}
    damaged = {error.path for error in errors_in(state.data.findings)}
    errors = errors_in(state.findings)
    blamed = {error.path for error in errors}
    has_failed = any(
        error.code not in _PER_OBJECT_CODES and error.path not in objects for error in errors
    )
    integrities = {}
    for path, built in objects.items():
        if path in damaged:
            integrities[path] = Integrity.DAMAGED
        elif state.lock.has_source_of(built) and built.name not in state.current:
            integrities[path] = Integrity.STALE
        elif has_failed or path in blamed:
            integrities[path] = Integrity.IN_A_FAILED_FOLDER
        elif built.name in state.data.sound:
            integrities[path] = Integrity.VERIFIED
        else:
            integrities[path] = Integrity.NOT_READ
    return integrities


def _recorded_lint(subject: Subject) -> tuple[LintResult, list[Finding]]:
    """Return an object's cached result of lint, with the findings that its op does not accept."""
    cached = load_cached(subject.request())
    if cached is None:
        return LintResult.NOT_RUN, []
    tally = Tally(1, ignore_progress)
    tally.add(subject, cached)
    summary = tally.finish()
    if not summary.findings:
        return LintResult.ACCEPTED if summary.accepted else LintResult.CLEAN, []
    if all(finding.code is Code.LINT_NOT_CHECKED for finding in summary.findings):
        return LintResult.COULD_NOT_CHECK, summary.findings
    return LintResult.FAULTY, summary.findings


def _recorded_numerics(workspace: Workspace, state: FolderState) -> dict[str, list[Finding]]:
    """Return the findings of each object's cached numerics run, by the object's path."""
    recorded = {}
    # If the op's toolchain or the cache is missing, this machine has not run the op's objects.
    with contextlib.suppress(KreproError):
        subjects = current_subjects(workspace, state).runnable
        for subject, passed in runs.load_cached_passes(workspace, subjects):
            if run := passed or runs.load_cached_run(workspace, subject):
                recorded[subject.path] = numerics_findings.findings_of(run)
    return recorded


def _numerics_result(op: Op, findings: list[Finding] | None) -> NumericsResult:
    """Classify the findings of an object's last run. `findings` is None if it never ran."""
    if op.reference is None:
        return NumericsResult.NO_REFERENCE
    if findings is None:
        return NumericsResult.NOT_RUN
    if any(finding.code is Code.NUMERICS_NOT_COVERED for finding in findings):
        return NumericsResult.NOT_COVERED
    if any(finding.code is not Code.NUMERICS_CANNOT_RUN for finding in findings):
        return NumericsResult.FAILED
    return NumericsResult.COULD_NOT_CHECK if findings else NumericsResult.PASSED
