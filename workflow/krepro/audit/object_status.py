"""What the audit and the last numerics run on this machine say of each single object."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.errors import KreproError
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.lock import BuiltObject
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.numerics import findings as verdicts
from krepro.numerics import runs
from krepro.numerics.subjects import current_subjects
from krepro.workspace.folder_state import FolderState

# These say nothing against the objects of the folder that they do not name.
_OF_SINGLE_OBJECTS = (Code.DATA_NOT_PULLED, Code.STALE_SOURCE, Code.STALE_ROW)


class Integrity(enum.StrEnum):
    """How an object's record, sources and bytes agree."""

    VERIFIED = "verified"
    NOT_READ = "not read"
    STALE = "stale"
    DAMAGED = "damaged"
    IN_A_FAILED_FOLDER = "in a failed folder"


class NumericsResult(enum.StrEnum):
    """How an object did against its reference."""

    PASSED = "passed"
    FAILED = "failed"
    COULD_NOT_CHECK = "could not check"
    NOT_RUN = "not run"
    NO_REFERENCE = "no reference"


@dataclass(frozen=True)
class ObjectStatus:
    """Both results of one object."""

    integrity: Integrity
    numerics: NumericsResult


@dataclass
class Statuses:
    """Each object's status by its path, and the failures that numerics has recorded."""

    by_path: dict[str, ObjectStatus] = field(default_factory=dict)
    numerics_findings: list[Finding] = field(default_factory=list)


def statuses_of(workspace: Workspace, states: list[FolderState]) -> Statuses:
    result = Statuses()
    for state in states:
        op = workspace.ops[state.folder.op_path]
        recorded = dict(_recorded_numerics(workspace, state))
        for built in state.lock.objects.values() if state.lock else ():
            path = f"{state.folder.path}/{built.file}"
            numerics = _numerics_result(op, recorded.get(path))
            result.by_path[path] = ObjectStatus(_integrity(state, built, path), numerics)
            if numerics is NumericsResult.FAILED:
                result.numerics_findings += recorded[path]
    return result


def _integrity(state: FolderState, built: BuiltObject, path: str) -> Integrity:
    assert state.lock is not None
    errors = errors_in(state.findings)
    if any(each.path == path for each in errors_in(state.data.findings)):
        return Integrity.DAMAGED
    if state.lock.has_source_of(built) and built.name not in state.current:
        return Integrity.STALE
    files = tuple(f"{state.folder.path}/{each.file}" for each in state.lock.objects.values())
    for error in errors:
        is_of_others = error.code in _OF_SINGLE_OBJECTS or error.path in files
        if error.path == path or not is_of_others:
            return Integrity.IN_A_FAILED_FOLDER
    return Integrity.VERIFIED if built.name in state.data.sound else Integrity.NOT_READ


def _recorded_numerics(
    workspace: Workspace, state: FolderState
) -> Iterator[tuple[str, list[Finding]]]:
    try:
        for subject in current_subjects(workspace, state):
            if run := runs.recall(workspace, runs.Engine.MACHINE, subject):
                yield subject.path, verdicts.findings_of(run)
    except KreproError:
        return  # without its toolchain or cache, this machine has run nothing of the op


def _numerics_result(op: Op, findings: list[Finding] | None) -> NumericsResult:
    if op.reference is None:
        return NumericsResult.NO_REFERENCE
    if findings is None:
        return NumericsResult.NOT_RUN
    if any(each.code is not Code.NUMERICS_CANNOT_RUN for each in findings):
        return NumericsResult.FAILED
    return NumericsResult.COULD_NOT_CHECK if findings else NumericsResult.PASSED
