"""Decide which folders to rewrite and which objects to compile, by content and never by mtime."""

from dataclasses import dataclass, field, replace

from krepro.common.cache import Cache
from krepro.common.requests import Row
from krepro.errors import CheckFailedError, KreproError
from krepro.model import old_formats
from krepro.model.filters import Filters
from krepro.model.finding import Finding, Severity, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.op import Op
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.regen import pins
from krepro.toolchain.client import Task
from krepro.toolchain.recipes import recipe_for
from krepro.toolchain.setup import setup_for
from krepro.workspace.checks.leftovers import check_leftovers, find_orphans
from krepro.workspace.folder_state import FolderState, inspect_folder
from krepro.workspace.stored_objects import find_stored_object


@dataclass(frozen=True)
class Goal:
    """The folders that a regeneration is asked to bring up to date, and how.

    A fresh folder is compiled from scratch: neither its stored objects nor the cache are trusted.
    """

    filters: Filters = field(default_factory=Filters)
    named: frozenset[Folder] = frozenset()  # folders whose pointers were given as targets
    selects_only_named: bool = False
    is_all_fresh: bool = False
    fresh: frozenset[Folder] = frozenset()
    keeps_going: bool = False  # record each folder that builds completely, even if others fail


@dataclass(frozen=True)
class FolderPlan:
    """The plan for one folder to rewrite: the objects to keep, and the tasks to compile."""

    op: Op
    state: FolderState
    is_fresh: bool
    keep: dict[str, BuiltObject] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, SkippedRow] = field(default_factory=dict)
    # Objects that the `names` filter leaves out stay as they are recorded, even if they are stale.
    left_out: dict[str, BuiltObject] = field(default_factory=dict)

    @property
    def folder(self) -> Folder:
        return self.state.folder

    def read_object(self, workspace: Workspace, built: BuiltObject) -> bytes:
        """Return the bytes of a recorded object that is reused, and raise if they are missing."""
        if self.op.is_pinned(self.folder.target, built):
            return pins.read_pinned_object(workspace, self.op, self.folder, built.name)
        content = find_stored_object(workspace, self.folder, built.file, built.sha256)
        if content is None:
            raise CheckFailedError(
                f"{self.folder.path}/{built.file}: changed during the regeneration; "
                "run `snakemake regen` again"
            )
        return content


@dataclass(frozen=True)
class Plan:
    """Everything that a regeneration has to do, and the findings that explain why."""

    folders: list[FolderPlan]  # only the folders to rewrite
    removed: list[Folder] = field(default_factory=list)  # folders that no op declares
    reasons: list[Finding] = field(default_factory=list)
    unchanged: int = 0  # the number of objects that stay as they are
    current: list[Folder] = field(default_factory=list)  # folders that need no rewriting
    skipped: list[SkippedRow] = field(default_factory=list)  # rows that stay skipped
    left_stale: list[Folder] = field(default_factory=list)  # because `names` leaves objects out

    @property
    def has_work(self) -> bool:
        """Whether there is a folder to rewrite, or another error that a regeneration fixes."""
        return bool(self.folders or errors_in(self.reasons))

    @property
    def tasks(self) -> list[Task]:
        """The tasks of all folders."""
        tasks = []
        for folder_plan in self.folders:
            tasks += folder_plan.tasks
        return tasks


def plan(
    workspace: Workspace, goal: Goal, *, renew: bool = True, verdicts: Cache | None = None
) -> Plan:
    """Inspect the folders that a goal selects, and return the plan that brings them up to date.

    With `renew`, the plan also upgrades old locks and recompiles objects that are in doubt. It
    does so only where the op's compilers are installed, since nothing is known to be stale.
    `verdicts` caches which objects have already been checked against their locks.
    """
    declared = set(workspace.folders())
    selected = _select_folders(workspace, goal)
    result = Plan([], removed=[folder for folder in selected if folder not in declared])
    unchanged = 0
    for folder in selected:
        if folder not in declared:
            continue
        is_fresh = goal.is_all_fresh or folder in goal.fresh
        state = inspect_folder(workspace, folder, verdicts=None if is_fresh else verdicts)
        is_renewed = renew and _can_be_renewed(workspace, state)
        errors = errors_in(state.findings)

        folder_plan = None
        if is_fresh or is_renewed or errors:
            folder_plan = _plan_folder(workspace, state, is_fresh=is_fresh, is_renewed=is_renewed)
        else:
            result.current.append(folder)
        if folder_plan and _leaves_out_tasks(goal.filters, folder_plan):
            folder_plan = _restrict_to_names(workspace, folder_plan, goal.filters)
            if errors:
                result.left_stale.append(folder)

        if folder_plan:
            result.folders.append(folder_plan)
            result.skipped.extend(folder_plan.skipped.values())
            result.reasons.extend(state.findings)
            unchanged += len(folder_plan.keep) + len(folder_plan.op.kept_in(folder.target))
        else:
            # An error in a folder that stays as it is would make the plan seem to have work.
            warnings = [
                finding for finding in state.findings if finding.severity is Severity.WARNING
            ]
            result.skipped.extend(state.skipped.values())
            result.reasons.extend(warnings)
            unchanged += len(state.current)
    result.reasons.extend(check_leftovers(workspace, result.removed))
    return replace(result, unchanged=unchanged)


def _select_folders(workspace: Workspace, goal: Goal) -> list[Folder]:
    """Return the folders that a goal selects, including those that no op declares any more."""
    selected = goal.filters.among(workspace, find_orphans(workspace))
    for folder in sorted(goal.named):
        require_covered(workspace, goal.filters, folder)
    if goal.filters.names:
        return _select_by_object_names(workspace, goal.filters, selected)
    if goal.selects_only_named:
        return [folder for folder in selected if folder in goal.named]
    return selected


def _select_by_object_names(
    workspace: Workspace, filters: Filters, folders: list[Folder]
) -> list[Folder]:
    """Return the folders with a row that `names` selects, and raise if a name matches no row."""
    all_names: set[str] = set()
    candidates = set(folders)
    selected = []
    for folder in workspace.folders():
        if folder not in candidates:
            continue
        instances = workspace.ops[folder.op_path].instances_for(folder.target)
        names = [instance.name for instance in instances]
        all_names.update(names)
        if any(map(filters.includes_name, names)):
            selected.append(folder)
    filters.require_known_names(all_names)
    return selected


def require_covered(workspace: Workspace, filters: Filters, folder: Folder) -> None:
    """Raise unless an op declares a requested folder, and the filters select all of it.

    Otherwise the folder would never be inspected, and would seem to be current.
    """
    pointers = [declared.pointer for declared in workspace.folders()]
    if folder.pointer not in pointers:
        raise KreproError(
            f"{folder.pointer}: no op declares it; {suggest(folder.pointer, pointers)}"
        )
    if filters.names or not filters.with_serving_targets(workspace.folders()).includes(folder):
        raise KreproError(
            f"{folder.pointer}: is asked for, but `ops`, `targets` or `names` leaves it out; "
            "drop that setting"
        )


def _can_be_renewed(workspace: Workspace, state: FolderState) -> bool:
    """Return whether a folder's lock is old or in doubt, and this machine can regenerate it."""
    lock = state.lock
    if lock is None:
        return False
    is_in_doubt = any(built.is_in_doubt for built in lock.objects.values())
    has_unobserved_skip = any(row.gap for row in lock.skipped.values())
    if not (old_formats.needs_upgrade(lock) or is_in_doubt or has_unobserved_skip):
        return False
    op = workspace.ops[state.folder.op_path]
    return not op.has_source or setup_for(workspace, op).is_installed


def _plan_folder(
    workspace: Workspace, state: FolderState, *, is_fresh: bool, is_renewed: bool
) -> FolderPlan:
    """Decide for each row of a folder whether it stays skipped, keeps its object or is compiled."""
    op = workspace.ops[state.folder.op_path]
    if not op.has_source:
        return FolderPlan(op, state, is_fresh, keep=state.lock.objects if state.lock else {})
    folder_plan = FolderPlan(op, state, is_fresh)
    setup = setup_for(workspace, op)
    reusable = _find_reusable_objects(op, state, is_fresh=is_fresh)
    for instance in op.instances_for(state.folder.target):
        name = instance.name
        built = reusable.get(name)
        if name in state.skipped and not (is_fresh or is_renewed):
            folder_plan.skipped[name] = state.skipped[name]
        elif built and not (is_renewed and built.is_in_doubt):
            if built.priority != instance.priority:
                built = replace(built, priority=instance.priority)
            folder_plan.keep[name] = built
        else:
            row = Row(instance.row, instance.cells, is_recorded=False)
            task = Task(state.folder, name, row, setup, may_be_skipped=op.skips_refused_rows)
            folder_plan.tasks.append(task)
    return folder_plan


def _find_reusable_objects(op: Op, state: FolderState, *, is_fresh: bool) -> dict[str, BuiltObject]:
    """Return the recorded objects that are current and whose stored bytes may stay, by name."""
    # If the contract has changed, every object has to be checked against it like a new object.
    if state.lock is None or state.lock.contract_sha256 != op.contract_sha256:
        return {}
    reusable = {}
    for name, built in state.lock.trusted.items():
        if built.is_kept or name not in state.current:
            continue
        if op.is_pinned(state.folder.target, built):
            # A missing pinned object is not compiled again. The record step must find a copy.
            may_stay = name not in state.data.unfit
        else:
            may_stay = name in state.data.sound and not is_fresh
        if may_stay:
            reusable[name] = built
    return reusable


def _leaves_out_tasks(filters: Filters, folder_plan: FolderPlan) -> bool:
    return not all(filters.includes_name(task.name) for task in folder_plan.tasks)


def _restrict_to_names(
    workspace: Workspace, full_plan: FolderPlan, filters: Filters
) -> FolderPlan | None:
    """Return a folder's plan with only the tasks that `names` selects, or None if it selects none.

    The objects of the other tasks stay as they are recorded. That is possible only if their data
    is intact, and the facts that a lock records once for all its objects are unchanged.
    """
    tasks = [task for task in full_plan.tasks if filters.includes_name(task.name)]
    other_names = [task.name for task in full_plan.tasks if not filters.includes_name(task.name)]
    op, lock = full_plan.op, full_plan.state.lock
    if not tasks:
        return None
    if lock is None:
        return replace(full_plan, tasks=tasks)
    left_out = {name: lock.objects[name] for name in other_names if name in lock.objects}
    are_shared_facts_unchanged = (
        not (old_formats.needs_upgrade(lock) or lock.is_altered)
        and lock.op_path == op.path
        and lock.recipe == recipe_for(workspace, op)
        and lock.contract_sha256 == op.contract_sha256
    )
    if not (are_shared_facts_unchanged and left_out.keys() <= full_plan.state.data.sound):
        raise KreproError(
            f"{full_plan.folder.path}: its other objects cannot stay, as its toolchain or settings "
            "changed or its data is missing; drop `names`, or try one object with `krepro compile`"
        )
    skipped = {name: lock.skipped[name] for name in other_names if name in lock.skipped}
    return replace(full_plan, tasks=tasks, left_out=left_out, skipped=full_plan.skipped | skipped)
