"""Give each object a status, from the audit and from this machine's last numerics run."""

import contextlib
import enum
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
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
    NO_REFERENCE = "no reference"


@dataclass(frozen=True)
class ObjectStatus:
    """The integrity and the numerics result of one object."""

    integrity: Integrity
    numerics: NumericsResult


@dataclass
class Statuses:
    """Each object's status by its path, and the failures that numerics has recorded."""

    by_path: dict[str, ObjectStatus] = field(default_factory=dict)
    numerics_findings: list[Finding] = field(default_factory=list)


def statuses_of(workspace: Workspace, states: list[FolderState]) -> Statuses:
    """Return the status of every recorded object in the inspected folders."""
    result = Statuses()
    for state in states:
        if state.lock is None:
            continue
        op = workspace.ops[state.folder.op_path]
        recorded = _recorded_numerics(workspace, state)
        for built in state.lock.objects.values():
            path = f"{state.folder.path}/{built.file}"
            numerics = _numerics_result(op, recorded.get(path))
            result.by_path[path] = ObjectStatus(_integrity(state, built, path), numerics)
            if numerics is NumericsResult.FAILED:
                result.numerics_findings += recorded[path]
    return result


def _integrity(state: FolderState, built: BuiltObject, path: str) -> Integrity:
    assert state.lock is not None
    if any(error.path == path for error in errors_in(state.data.findings)):
        return Integrity.DAMAGED
    if state.lock.has_source_of(built) and built.name not in state.current:
        return Integrity.STALE
    object_paths = {f"{state.folder.path}/{other.file}" for other in state.lock.objects.values()}
    for error in errors_in(state.findings):
        concerns_single_objects = error.code in _PER_OBJECT_CODES or error.path in object_paths
        if error.path == path or not concerns_single_objects:
            return Integrity.IN_A_FAILED_FOLDER
    return Integrity.VERIFIED if built.name in state.data.sound else Integrity.NOT_READ


def _recorded_numerics(workspace: Workspace, state: FolderState) -> dict[str, list[Finding]]:
    """Return the findings of each object's cached numerics run, by the object's path."""
    recorded = {}
    # If the op's toolchain or the cache is missing, this machine has not run the op's objects.
    with contextlib.suppress(KreproError):
        for subject in current_subjects(workspace, state):
            if run := runs.load_cached_run(workspace, subject):
                recorded[subject.path] = numerics_findings.findings_of(run)
    return recorded


def _numerics_result(op: Op, findings: list[Finding] | None) -> NumericsResult:
    """Classify the findings of an object's last run. `findings` is None if it never ran."""
    if op.reference is None:
        return NumericsResult.NO_REFERENCE
    if findings is None:
        return NumericsResult.NOT_RUN
    if any(finding.code is not Code.NUMERICS_CANNOT_RUN for finding in findings):
        return NumericsResult.FAILED
    return NumericsResult.COULD_NOT_CHECK if findings else NumericsResult.PASSED
