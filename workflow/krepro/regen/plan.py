"""Decide from content which folders to rewrite, and which of their objects to compile."""

from dataclasses import dataclass, field, replace

from krepro.common.cache import Cache
from krepro.common.orders import Row
from krepro.errors import CheckFailedError, KreproError
from krepro.model import old_formats
from krepro.model.filters import Filters
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.op import Op
from krepro.model.spelling import suggest
from krepro.model.workspace import Workspace
from krepro.regen import pins
from krepro.toolchain.client import Task
from krepro.toolchain.recipes import recipe_for
from krepro.toolchain.setup import setup_for
from krepro.workspace.checks.leftovers import leftovers, orphans
from krepro.workspace.folder_state import FolderState, inspect_folder
from krepro.workspace.stored_objects import stored_object


@dataclass(frozen=True)
class Goal:
    """What a regeneration is asked for.

    For a fresh folder, nothing that is stored or cached is trusted to be what a compile would give.
    """

    filters: Filters = field(default_factory=Filters)
    named: frozenset[Folder] = frozenset()  # asked for one by one
    is_only_the_named: bool = False
    is_all_fresh: bool = False
    fresh: frozenset[Folder] = frozenset()
    keeps_going: bool = False  # the folders that build whole are recorded, whatever the others do


@dataclass(frozen=True)
class FolderPlan:
    """A folder to rewrite: which objects stay, and which go to a worker."""

    op: Op
    state: FolderState
    is_fresh: bool
    keep: dict[str, BuiltObject] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    skipped: dict[str, SkippedRow] = field(default_factory=dict)
    # What `names` leaves out stays as it is recorded, even if that is stale.
    left_out: dict[str, BuiltObject] = field(default_factory=dict)

    @property
    def folder(self) -> Folder:
        return self.state.folder

    def stored_bytes(self, workspace: Workspace, built: BuiltObject) -> bytes:
        if self.op.is_pinned(self.folder.target, built):
            return pins.stored_bytes(workspace, self.op, self.folder, built.name)
        content = stored_object(workspace, self.folder, built.file, built.sha256)
        if content is None:
            raise CheckFailedError(
                f"{self.folder.path}/{built.file}: changed during the regeneration; "
                "run `snakemake regen` again"
            )
        return content


@dataclass(frozen=True)
class Plan:
    """All that a regeneration has to do, and why."""

    folders: list[FolderPlan]  # only those to rewrite
    removed: list[Folder] = field(default_factory=list)
    reasons: list[Finding] = field(default_factory=list)
    unchanged: int = 0
    current: list[Folder] = field(default_factory=list)  # those that need no rewriting
    skipped: list[SkippedRow] = field(default_factory=list)  # that stay so
    left_stale: list[Folder] = field(default_factory=list)  # as `names` leaves objects out

    @property
    def has_work(self) -> bool:
        return bool(self.folders or errors_in(self.reasons))

    @property
    def tasks(self) -> list[Task]:
        return [task for each in self.folders for task in each.tasks]


def plan(
    workspace: Workspace, goal: Goal, *, renew: bool = True, verdicts: Cache | None = None
) -> Plan:
    """With `renew`, old locks are upgraded, and objects that are in doubt compiled again.

    That is left out where the compilers are not at hand, since nothing is known to be stale.
    """
    declared = set(workspace.folders())
    chosen = _chosen(workspace, goal)
    result = Plan([], [folder for folder in chosen if folder not in declared])
    unchanged = 0
    for folder in (folder for folder in chosen if folder in declared):
        is_fresh = goal.is_all_fresh or folder in goal.fresh
        state = inspect_folder(workspace, folder, verdicts=None if is_fresh else verdicts)
        is_renewed = renew and _can_be_renewed(workspace, state)
        planned = None
        if is_fresh or is_renewed or errors_in(state.findings):
            planned = _plan_folder(workspace, state, is_fresh=is_fresh, is_renewed=is_renewed)
        else:
            result.current.append(folder)
        if planned and goal.filters.names:
            planned = _for_some_names(workspace, planned, goal.filters, result)
        if planned:
            result.folders.append(planned)
            unchanged += len(planned.keep) + len(planned.op.kept_in(folder.target))
        else:
            unchanged += len(state.current)
        result.skipped.extend((planned or state).skipped.values())
        result.reasons.extend(each for each in state.findings if planned or not errors_in([each]))
    result.reasons.extend(leftovers(workspace, result.removed))
    return replace(result, unchanged=unchanged)


def _chosen(workspace: Workspace, goal: Goal) -> list[Folder]:
    chosen = goal.filters.among(workspace, orphans(workspace))
    for folder in sorted(goal.named):
        require_covered(workspace, goal.filters, folder)
    if goal.filters.names:
        return with_those_names(workspace, goal.filters, chosen)
    if goal.is_only_the_named:
        return [folder for folder in chosen if folder in goal.named]
    return chosen


def with_those_names(workspace: Workspace, filters: Filters, folders: list[Folder]) -> list[Folder]:
    """The folders that have a row of one of the names. A name that fits none is an error."""
    names = {
        folder: [each.name for each in workspace.ops[folder.op_path].instances_for(folder.target)]
        for folder in workspace.folders()
        if folder in folders
    }
    filters.require_names_among({name for each in names.values() for name in each})
    return [folder for folder in names if any(map(filters.includes_name, names[folder]))]


def require_covered(workspace: Workspace, filters: Filters, folder: Folder) -> None:
    """A folder that is asked for must not pass for current because it was never looked at."""
    pointers = [each.pointer for each in workspace.folders()]
    if folder.pointer not in pointers:
        raise KreproError(
            f"{folder.pointer}: no op declares it; {suggest(folder.pointer, pointers)}"
        )
    if filters.names or not filters.widened(workspace.folders()).includes(folder):
        raise KreproError(
            f"{folder.pointer}: is asked for, but `ops`, `targets` or `names` leaves it out; "
            "drop that setting"
        )


def _can_be_renewed(workspace: Workspace, state: FolderState) -> bool:
    lock = state.lock
    if lock is None:
        return False
    is_in_doubt = any(built.is_in_doubt for built in lock.objects.values())
    has_a_skipped_gap = any(row.gap for row in lock.skipped.values())
    if not (old_formats.needs_upgrade(lock) or is_in_doubt or has_a_skipped_gap):
        return False
    op = workspace.ops[state.folder.op_path]
    return not op.has_source or setup_for(workspace, op).is_at_hand


def _plan_folder(
    workspace: Workspace, state: FolderState, *, is_fresh: bool, is_renewed: bool
) -> FolderPlan:
    op = workspace.ops[state.folder.op_path]
    if not op.has_source:
        return FolderPlan(op, state, is_fresh, keep=state.lock.objects if state.lock else {})
    planned = FolderPlan(op, state, is_fresh)
    setup = setup_for(workspace, op)
    usable = _usable(op, state, is_fresh=is_fresh)
    # Under a new contract, every object has to pass it like a new one.
    has_same_contract = state.lock is not None and state.lock.contract_sha256 == op.contract_sha256
    for instance in op.instances_for(state.folder.target):
        name = instance.name
        if name in state.skipped and not (is_fresh or is_renewed):
            planned.skipped[name] = state.skipped[name]
            continue
        built = usable.get(name) if has_same_contract and name in state.current else None
        if built and not (is_renewed and built.is_in_doubt):
            if built.priority != instance.priority:
                built = replace(built, priority=instance.priority)
            planned.keep[name] = built
            continue
        row = Row(instance.row, instance.cells, is_recorded=False)
        planned.tasks.append(
            Task(state.folder, name, row, setup, may_be_skipped=op.skips_refused_rows)
        )
    return planned


def _for_some_names(
    workspace: Workspace, whole: FolderPlan, filters: Filters, result: Plan
) -> FolderPlan | None:
    """None if the named objects are current. The folder may then still be stale."""
    tasks = [task for task in whole.tasks if filters.includes_name(task.name)]
    others = [task.name for task in whole.tasks if not filters.includes_name(task.name)]
    state = whole.state
    lock = state.lock
    if not others:
        return whole
    if errors_in(state.findings):
        result.left_stale.append(whole.folder)
    if not tasks:
        return None
    if lock is None:
        return replace(whole, tasks=tasks)
    recorded = {name: lock.objects[name] for name in others if name in lock.objects}
    has_the_same_head = (
        not (old_formats.needs_upgrade(lock) or lock.is_altered)
        and lock.op_path == whole.op.path
        and lock.recipe == recipe_for(workspace, whole.op)
        and lock.contract_sha256 == whole.op.contract_sha256
    )
    if not (has_the_same_head and recorded.keys() <= state.data.sound):
        raise KreproError(
            f"{whole.folder.path}: its other objects cannot stay, as its toolchain or settings changed "
            "or its data is missing; drop `names`, or try one object with `krepro compile`"
        )
    skipped = {name: lock.skipped[name] for name in others if name in lock.skipped}
    return replace(whole, tasks=tasks, left_out=recorded, skipped=whole.skipped | skipped)


def _usable(op: Op, state: FolderState, *, is_fresh: bool) -> dict[str, BuiltObject]:
    """The recorded objects whose bytes may stay."""
    if state.lock is None:
        return {}
    usable = {}
    for name, built in state.lock.trusted.items():
        if built.is_kept:
            may_stay = False
        elif op.is_pinned(state.folder.target, built):
            may_stay = name not in state.data.unfit  # if it is not at hand, that is an error
        else:
            may_stay = name in state.data.sound and not is_fresh
        if may_stay:
            usable[name] = built
    return usable
