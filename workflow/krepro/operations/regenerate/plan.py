"""Decide from content which folders to rewrite, and which of their objects to compile."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from krepro.common.cache import Cache
from krepro.errors import CheckFailedError
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.lock import VERSION, BuiltObject
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.operations.regenerate import pins
from krepro.operations.survey.data import stored_object
from krepro.operations.survey.folders import FolderState, leftovers, orphans, survey
from krepro.toolchain.client import Request
from krepro.toolchain.setup import is_at_hand, setup_for


@dataclass(frozen=True)
class FolderPlan:
    op: Op
    state: FolderState
    keep: dict[str, BuiltObject]
    requests: list[Request]
    # Stored objects whose bytes will do, if their sources still lower to the same IR.
    reusable: dict[str, BuiltObject] = field(default_factory=dict)

    def stored_bytes(self, workspace: Workspace, built: BuiltObject) -> bytes:
        folder = self.state.folder
        if self.op.is_pinned(folder.target, built):
            return pins.stored_bytes(workspace, self.op, folder, built.name)
        content = stored_object(workspace, folder, built.file, built.sha256)
        if content is None:
            raise CheckFailedError(
                f"{folder.path}/{built.file}: changed during the regeneration; "
                "run `snakemake regen` again"
            )
        return content


@dataclass(frozen=True)
class Plan:
    folders: list[FolderPlan] = field(default_factory=list)  # only those to rewrite
    removed: list[Folder] = field(default_factory=list)
    reasons: list[Finding] = field(default_factory=list)
    unchanged: int = 0

    @property
    def has_work(self) -> bool:
        return bool(self.folders or errors_in(self.reasons))

    @property
    def requests(self) -> list[Request]:
        return [request for each in self.folders for request in each.requests]


def plan(
    workspace: Workspace,
    ops: Iterable[str] = (),
    targets: Iterable[str] = (),
    *,
    fresh: bool = False,
    renew: bool = True,
    verdicts: Cache | None = None,
) -> Plan:
    """With `fresh`, nothing that is stored or cached is trusted to be what a compile would give.

    With `renew`, old locks are upgraded, and objects whose inputs may be incomplete are compiled
    again. That is left out where the compilers are not at hand, since nothing is known to be stale.
    """
    chosen = workspace.narrow([*workspace.folders(), *orphans(workspace)], ops, targets)
    declared = set(workspace.folders())
    removed = [folder for folder in chosen if folder not in declared]
    folders, reasons, unchanged = [], [], 0
    for folder in chosen:
        if folder in declared:
            state = survey(workspace, folder, verdicts=None if fresh else verdicts)
            reasons += state.findings
            is_renewed = renew and _can_be_renewed(workspace, state)
            if fresh or is_renewed or errors_in(state.findings):
                folders.append(_plan_folder(workspace, state, fresh=fresh, renew=is_renewed))
                unchanged += len(folders[-1].keep)
            else:
                unchanged += len(state.current)
    return Plan(folders, removed, [*reasons, *leftovers(workspace, removed)], unchanged)


def _can_be_renewed(workspace: Workspace, state: FolderState) -> bool:
    op, record = workspace.ops[state.folder.op_path], state.record
    if record is None:
        return False
    if record.version == VERSION and not any(built.gap for built in record.objects.values()):
        return False
    return not op.has_source or is_at_hand(setup_for(workspace, op))


def _plan_folder(
    workspace: Workspace, state: FolderState, *, fresh: bool, renew: bool
) -> FolderPlan:
    op, target = workspace.ops[state.folder.op_path], state.folder.target
    if not op.has_source:
        return FolderPlan(op, state, state.record.objects if state.record else {}, [])
    setup = setup_for(workspace, op)
    trusted = state.record.trusted if state.record else {}
    # Under new declarations, every object has to pass them like a new one.
    is_checked = state.record and state.record.declarations_sha256 == op.declarations_sha256
    keep, requests, reusable = {}, [], {}
    for instance in op.instances_for(target):
        name, built = instance.name, trusted.get(instance.name)
        is_usable = name in state.data.sound and not fresh
        if built and op.is_pinned(target, built):
            is_usable = name not in state.data.unfit  # if it is not at hand, that is an error
        stored = {}
        if built and is_usable:
            if is_checked and name in state.current and not (renew and built.gap):
                keep[name] = replace(built, priority=instance.priority)
                continue
            reusable[name] = built
            # Unless all was seen, code generation has to run to show what it looks at.
            stored = {} if built.gap else {"ir_sha256": built.ir_sha256}
        requests.append(Request(state.folder, name, instance.spec, setup, stored, instance.cells))
    return FolderPlan(op, state, keep, requests, reusable)
