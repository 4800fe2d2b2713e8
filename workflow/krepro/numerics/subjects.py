"""Which objects are to be checked, and what a worker is told of each."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from krepro.common.orders import NumericsCheck, Row
from krepro.formats.amdgpu import TARGETS
from krepro.model.filters import Filters
from krepro.model.finding import Code, Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock
from krepro.model.op import Op
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.toolchain.client import Task
from krepro.toolchain.setup import Setup, setup_for
from krepro.workspace.folder_state import FolderState, inspect_folder

ADD_REFERENCE = Advice(
    "add `reference: reference.py` to op.yaml, or `reference: false` if that is meant"
)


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
    def symbols_to_run(self) -> list[str]:
        """The kernel that descriptors name, and each that op.yaml declares or a launcher starts."""
        declared = self.built.kernels[: len(self.task.setup.op.contract.kernels) or 1]
        symbols = [kernel.symbol for kernel in declared]
        symbols += [launch.symbol for launch in self.built.launches]
        return list(dict.fromkeys(symbols))

    @property
    def has_source(self) -> bool:
        return self.task.setup.op.has_source and not self.built.is_kept


@dataclass
class Subjects:
    """With what keeps any other of the selected objects out."""

    each: list[Subject] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exempt: list[str] = field(default_factory=list)  # the ops that say `reference: false`


def subjects_in(workspace: Workspace, folders: list[Folder], filters: Filters) -> Subjects:
    """Of the names that `narrowing` asks for. A name that fits none is an error."""
    result = Subjects()
    names = {folder: _names_in(workspace, folder) for folder in folders}
    filters.require_names_among({name for each in names.values() for name in each})
    by_op: dict[str, list[Folder]] = {}
    for folder in folders:
        if not filters.names or any(map(filters.includes_name, names[folder])):
            by_op.setdefault(folder.op_path, []).append(folder)

    for op_path, its_folders in by_op.items():
        op = workspace.ops[op_path]
        if op.needs_no_reference:
            result.exempt.append(op_path)
            continue
        if op.reference is None:
            message = "names no reference, so its numbers are unchecked"
            result.findings.append(Finding(Code.NO_REFERENCE, op.file, message, ADD_REFERENCE))
            continue
        setup = setup_for(workspace, op)
        for folder in its_folders:
            state = inspect_folder(workspace, folder, with_data=False)
            result.findings += _findings_for(filters, op, state)
            _add(setup, state, filters, result)
    return result


def _names_in(workspace: Workspace, folder: Folder) -> list[str]:
    op = workspace.ops[folder.op_path]
    if op.has_source:
        return [each.name for each in op.instances if folder.target in each.targets]
    lock = inspect_folder(workspace, folder, with_data=False).lock
    return [name.removesuffix(".hsaco") for name in (lock.objects if lock else ())]


def current_subjects(workspace: Workspace, state: FolderState) -> list[Subject]:
    """Return a surveyed folder's objects that numerics would run."""
    op, result = workspace.ops[state.folder.op_path], Subjects()
    if op.reference:
        _add(setup_for(workspace, op), state, Filters(), result)
    return result.each


def subjects_of_a_lock(setup: Setup, folder: Folder, lock: Lock) -> Subjects:
    """Return all of a lock's objects as it records them, whatever the sources are now."""
    setup = _for_a_lock(setup, lock)
    compiled = (built for built in lock.objects.values() if not built.is_kept)
    return Subjects([_subject(setup, folder, built, _recorded_row(built)) for built in compiled])


def _add(setup: Setup, state: FolderState, filters: Filters, result: Subjects) -> None:
    op, folder, lock = setup.op, state.folder, state.lock
    if lock is None:
        return
    setup = _for_a_lock(setup, lock)
    rows = {each.file: each for each in op.instances if folder.target in each.targets}
    for name, built in lock.objects.items():
        is_current = (
            name in state.current if lock.has_source_of(built) else not errors_in(state.findings)
        )
        if not (is_current and filters.includes_name(name.removesuffix(".hsaco"))):
            continue
        if not built.is_kept:
            result.each.append(_subject(setup, folder, built, _recorded_row(built)))
        elif instance := rows.get(built.file):
            row = Row(instance.row, instance.cells, is_recorded=False)
            result.each.append(_subject(setup, folder, built, row))
        else:
            message = "was adopted and has no row, so no case was run on it"
            advice = Advice(f"add a row that is called {name}")
            path = f"{folder.path}/{built.file}"
            result.findings.append(Finding(Code.NUMERICS_NOT_RUN, path, message, advice))


def _for_a_lock(setup: Setup, lock: Lock) -> Setup:
    return replace(setup, is_of_an_old_lock=any(each.quirks for each in lock.objects.values()))


def _recorded_row(built: BuiltObject) -> Row:
    return Row(built.row, cells={}, is_recorded=True, quirks=built.quirks)


def _subject(setup: Setup, folder: Folder, built: BuiltObject, row: Row) -> Subject:
    assert setup.op.reference is not None
    check = NumericsCheck(
        setup.op.reference,
        built.sha256,
        built.kernels,
        built.launches,
        most_lds=TARGETS[folder.target].lds_bytes,
        pinned_ir=built.ir_sha256 if setup.op.is_pinned(folder.target, built) else None,
    )
    return Subject(Task(folder, built.name, row, setup, check), built)


def _findings_for(filters: Filters, op: Op, state: FolderState) -> Iterator[Finding]:
    """Other objects of a folder may be stale, as long as the named ones are not."""
    instances = op.instances_for(state.folder.target)
    named = {each.name for each in instances if filters.includes_name(each.name)}
    has_its_contract = state.lock is not None and state.lock.contract_sha256 == op.contract_sha256
    is_enough = (
        filters.names
        and op.has_source
        and has_its_contract
        and named <= state.current.keys() | state.skipped.keys()
    )
    for finding in state.findings:
        if not (is_enough and finding.code in (Code.STALE_SOURCE, Code.STALE_ROW)):
            yield finding
