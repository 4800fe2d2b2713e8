"""Decide from content which folders to rewrite, and which of their objects to compile."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.record import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.verify.survey import FolderState, leftovers, orphans, survey
from krepro.producers.setup import setup_for
from krepro.toolchain.client import Request


@dataclass(frozen=True)
class FolderPlan:
    op: Op
    state: FolderState
    keep: dict[str, BuiltObject]
    requests: list[Request]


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
) -> Plan:
    """With `fresh`, nothing that is stored or cached is trusted to be what a compile would give."""
    chosen = workspace.narrow([*workspace.folders(), *orphans(workspace)], ops, targets)
    declared = set(workspace.folders())
    removed = [folder for folder in chosen if folder not in declared]
    folders, reasons, unchanged = [], [], 0
    for folder in chosen:
        if folder in declared:
            state = survey(workspace, folder)
            reasons += state.findings
            if fresh or errors_in(state.findings):
                folders.append(_plan_folder(workspace, state, fresh=fresh))
                unchanged += len(folders[-1].keep)
            else:
                unchanged += len(state.current)
    return Plan(folders, removed, [*reasons, *leftovers(workspace, removed)], unchanged)


def _plan_folder(workspace: Workspace, state: FolderState, *, fresh: bool) -> FolderPlan:
    op = workspace.ops[state.folder.op_path]
    setup = setup_for(workspace, op)
    recorded = state.record.objects if state.record else {}
    # Under new declarations, every object has to pass them like a new one.
    is_checked = state.record and state.record.declarations_sha256 == op.declarations_sha256
    keep, requests = {}, []
    for instance in op.instances_for(state.folder.target):
        name = instance.name
        is_usable = name in state.data.sound and not fresh
        if is_usable and is_checked and name in state.current:
            keep[name] = replace(state.current[name], priority=instance.priority)
        else:
            # If the source still lowers to the same IR, the stored bytes will do.
            stored = {"ir_sha256": recorded[name].ir_sha256} if is_usable else {}
            requests.append(Request(state.folder, name, instance.spec, setup, stored))
    return FolderPlan(op, state, keep, requests)
