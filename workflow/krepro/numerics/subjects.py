"""Select the objects whose numerics are to be checked, and build a worker's task for each."""

from dataclasses import dataclass, field, replace

from krepro.common.requests import NumericsCheck, Row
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
    "add `reference: reference.py` to op.yaml, or `reference: false` to leave the op unchecked"
)


@dataclass(frozen=True, eq=False)
class Subject:
    """An object to check against its op's reference, with the task that asks a worker to do so."""

    task: Task
    built: BuiltObject

    @property
    def folder(self) -> Folder:
        return self.task.folder

    @property
    def path(self) -> str:
        """The path of the object's file, relative to the workspace."""
        return f"{self.folder.path}/{self.built.file}"

    @property
    def check(self) -> NumericsCheck:
        """The description of the check that the worker gets, still without the object's code."""
        assert self.task.check is not None
        return self.task.check

    @property
    def symbols_to_run(self) -> list[str]:
        """The symbols of the kernels that the reference's cases must launch.

        These are the kernel that the descriptors name, the kernels that op.yaml declares, and the
        kernels of the recorded launches.
        """
        declared_count = max(len(self.task.setup.op.contract.kernels), 1)
        symbols = [kernel.symbol for kernel in self.built.kernels[:declared_count]]
        symbols += [launch.symbol for launch in self.built.launches]
        return list(dict.fromkeys(symbols))

    @property
    def has_source(self) -> bool:
        """Whether the object is compiled from a source in the workspace."""
        return self.task.setup.op.has_source and not self.built.is_kept


@dataclass
class Subjects:
    """The selected objects that can be checked, and the reasons why the others cannot."""

    runnable: list[Subject] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exempt: list[str] = field(default_factory=list)  # the ops that say `reference: false`


def folders_for_arch(workspace: Workspace, filters: Filters, arch: str) -> list[Folder]:
    """Return the selected folders that go into the shard of one architecture."""
    folders = []
    for folder in filters.among(workspace):
        if arch in workspace.ops[folder.op_path].architectures(folder.target):
            folders.append(folder)
    return folders


def select_subjects(workspace: Workspace, folders: list[Folder], filters: Filters) -> Subjects:
    """Return the current objects in `folders` whose names the filters select.

    A name in the filters that matches no object is an error.
    """
    result = Subjects()
    for op_path, op_folders in _group_selected_folders(workspace, folders, filters).items():
        op = workspace.ops[op_path]
        if op.needs_no_reference:
            result.exempt.append(op_path)
            continue
        if op.reference is None:
            message = "names no reference, so its numbers are unchecked"
            result.findings.append(Finding(Code.NO_REFERENCE, op.file, message, ADD_REFERENCE))
            continue
        setup = setup_for(workspace, op)
        for folder in op_folders:
            state = inspect_folder(workspace, folder, with_data=False)
            result.findings += _relevant_findings(filters, op, state)
            _add_current_objects(setup, state, filters, result)
    return result


def current_subjects(workspace: Workspace, state: FolderState) -> Subjects:
    """Return the objects of an inspected folder that `krepro numerics` would run or report."""
    op = workspace.ops[state.folder.op_path]
    result = Subjects()
    if op.reference:
        _add_current_objects(setup_for(workspace, op), state, Filters(), result)
    return result


def subjects_from_lock(setup: Setup, folder: Folder, lock: Lock) -> Subjects:
    """Return a lock's objects as it records them, whether or not they are current.

    Kept objects are left out, because the lock has no row for them.
    """
    setup = _adapt_setup_to_lock(setup, lock)
    result = Subjects()
    for built in lock.objects.values():
        if not built.is_kept:
            result.runnable.append(_make_subject(setup, folder, built, _recorded_row(built)))
    return result


def _group_selected_folders(
    workspace: Workspace, folders: list[Folder], filters: Filters
) -> dict[str, list[Folder]]:
    """Return the folders that have an object with a selected name, by their op's path."""
    names = {folder: _object_names(workspace, folder) for folder in folders}
    filters.require_known_names(set().union(*names.values()))
    by_op: dict[str, list[Folder]] = {}
    for folder in folders:
        if not filters.names or any(filters.includes_name(name) for name in names[folder]):
            by_op.setdefault(folder.op_path, []).append(folder)
    return by_op


def _object_names(workspace: Workspace, folder: Folder) -> list[str]:
    """Return a folder's object names: from the op's rows, or from the lock if the op has no source."""
    op = workspace.ops[folder.op_path]
    if op.has_source:
        return [instance.name for instance in op.instances if folder.target in instance.targets]
    lock = inspect_folder(workspace, folder, with_data=False).lock
    if lock is None:
        return []
    return [name.removesuffix(".hsaco") for name in lock.objects]


def _add_current_objects(
    setup: Setup, state: FolderState, filters: Filters, result: Subjects
) -> None:
    """Add a folder's selected, current objects to `result`."""
    folder, lock = state.folder, state.lock
    if lock is None:
        return
    setup = _adapt_setup_to_lock(setup, lock)
    instances_by_file = {
        instance.file: instance
        for instance in setup.op.instances
        if folder.target in instance.targets
    }
    is_folder_valid = not errors_in(state.findings)
    for name, built in lock.objects.items():
        # An object without a source cannot be stale, but its folder's records must be valid.
        is_current = name in state.current if lock.has_source_of(built) else is_folder_valid
        if not (is_current and filters.includes_name(name.removesuffix(".hsaco"))):
            continue

        if not built.is_kept:
            result.runnable.append(_make_subject(setup, folder, built, _recorded_row(built)))
        elif instance := instances_by_file.get(built.file):
            row = Row(instance.row, instance.cells, is_recorded=False)
            result.runnable.append(_make_subject(setup, folder, built, row))
        else:
            message = "was adopted and has no row, so no case was run on it"
            advice = Advice(f"add a row with the name {name} to op.yaml")
            path = f"{folder.path}/{built.file}"
            result.findings.append(Finding(Code.NUMERICS_NOT_RUN, path, message, advice))


def _adapt_setup_to_lock(setup: Setup, lock: Lock) -> Setup:
    """Return a setup that accepts old library digests if an earlier release built the objects."""
    is_old = any(built.quirks for built in lock.objects.values())
    return replace(setup, accepts_old_library_digests=is_old)


def _recorded_row(built: BuiltObject) -> Row:
    return Row(built.row, cells={}, is_recorded=True, quirks=built.quirks)


def _make_subject(setup: Setup, folder: Folder, built: BuiltObject, row: Row) -> Subject:
    assert setup.op.reference is not None
    check = NumericsCheck(
        setup.op.reference,
        built.sha256,
        built.kernels,
        built.launches,
        max_lds_bytes=TARGETS[folder.target].lds_bytes,
    )
    return Subject(Task(folder, built.name, row, setup, check), built)


def _relevant_findings(filters: Filters, op: Op, state: FolderState) -> list[Finding]:
    """Return the findings of a folder that matter for the selected objects.

    If objects are selected by name and all of them are current, the folder's other objects may be
    stale.
    """
    has_same_contract = state.lock is not None and state.lock.contract_sha256 == op.contract_sha256
    if not (filters.names and op.has_source and has_same_contract):
        return list(state.findings)
    instances = op.instances_for(state.folder.target)
    selected = {instance.name for instance in instances if filters.includes_name(instance.name)}
    up_to_date = state.current.keys() | state.skipped.keys()
    if not selected.issubset(up_to_date):
        return list(state.findings)
    stale_codes = (Code.STALE_SOURCE, Code.STALE_ROW)
    return [finding for finding in state.findings if finding.code not in stale_codes]
