"""Which objects are to be checked, and what a worker is told of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.common.orders import NumericsCheck, Row
from krepro.formats.amdgpu import TARGETS
from krepro.model.finding import Code, Finding, errors_in, warning
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.narrowing import Narrowing
from krepro.model.op import Op
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.operations.survey.folders import FolderState, survey
from krepro.toolchain.client import Task
from krepro.toolchain.setup import Setup, setup_for

ADD_REFERENCE = Advice("add `reference: reference.py` to op.yaml")


@dataclass(frozen=True, eq=False)
class Subject:
    """A current object whose op has a reference."""

    task: Task
    built: BuiltObject

    @property
    def folder(self) -> Folder:
        return self.task.folder

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.built.file}"

    @property
    def check(self) -> NumericsCheck:
        assert self.task.check is not None
        return self.task.check

    @property
    def has_source(self) -> bool:
        return self.task.setup.op.has_source and not self.built.is_kept


@dataclass
class Subjects:
    """With what keeps any other of the selected objects out."""

    each: list[Subject] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def subjects_in(workspace: Workspace, folders: list[Folder], narrowing: Narrowing) -> Subjects:
    """Of the names that `narrowing` asks for. A name that fits none is an error."""
    result = Subjects()
    names = {folder: _names_in(workspace, folder) for folder in folders}
    narrowing.require_names_among({name for each in names.values() for name in each})
    by_op: dict[str, list[Folder]] = {}
    for folder in folders:
        if not narrowing.names or any(map(narrowing.includes_name, names[folder])):
            by_op.setdefault(folder.op_path, []).append(folder)

    for op_path, its_folders in by_op.items():
        op = workspace.ops[op_path]
        if op.reference is None:
            message = "names no reference, so its numbers are unchecked"
            result.findings.append(warning(Code.NO_REFERENCE, op.file, message, ADD_REFERENCE))
            continue
        setup = setup_for(workspace, op)
        for folder in its_folders:
            state = survey(workspace, folder, with_data=False)
            result.findings += _findings_for(narrowing, op, state)
            _add(setup, state, narrowing, result)
    return result


def _names_in(workspace: Workspace, folder: Folder) -> list[str]:
    op = workspace.ops[folder.op_path]
    if op.has_source:
        return [each.name for each in op.instances if folder.target in each.targets]
    lock = survey(workspace, folder, with_data=False).lock
    return [name.removesuffix(".hsaco") for name in (lock.objects if lock else ())]


def _add(setup: Setup, state: FolderState, narrowing: Narrowing, result: Subjects) -> None:
    op, folder, lock = setup.op, state.folder, state.lock
    if lock is None:
        return
    rows = {each.file: each for each in op.instances if folder.target in each.targets}
    for name, built in lock.objects.items():
        is_current = (
            name in state.current if lock.has_source_of(built) else not errors_in(state.findings)
        )
        if not (is_current and narrowing.includes_name(name.removesuffix(".hsaco"))):
            continue
        row = Row(built.row, cells={}, is_recorded=True, is_of_the_first_release=lock.version == 1)
        if op.has_source and not lock.has_source_of(built):
            if built.file not in rows:
                message = "was adopted and has no row, so its numbers are unchecked"
                advice = Advice(f"add a row that is called {name}")
                result.findings.append(
                    warning(Code.NO_SOURCE, f"{folder.path}/{built.file}", message, advice)
                )
                continue
            row = Row(rows[built.file].row, rows[built.file].cells, is_recorded=False)
        assert op.reference is not None
        most_lds = TARGETS[folder.target].lds_bytes
        check = NumericsCheck(op.reference, built.sha256, built.kernels, built.launches, most_lds)
        pinned_ir = built.ir_sha256 if op.is_pinned(folder.target, built) else None
        result.each.append(Subject(Task(folder, name, row, setup, pinned_ir, check), built))


def _findings_for(narrowing: Narrowing, op: Op, state: FolderState) -> Iterator[Finding]:
    """Other objects of a folder may be stale, as long as the named ones are not."""
    instances = op.instances_for(state.folder.target)
    named = {each.name for each in instances if narrowing.includes_name(each.name)}
    has_its_contract = state.lock is not None and state.lock.contract_sha256 == op.contract_sha256
    is_enough = (
        narrowing.names
        and op.has_source
        and has_its_contract
        and named <= state.current.keys() | state.skipped.keys()
    )
    for finding in state.findings:
        if not (is_enough and finding.code in (Code.STALE_SOURCE, Code.STALE_ROW)):
            yield finding
