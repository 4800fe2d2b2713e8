"""Decide from content which folders to rewrite, and which of their objects to compile."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from krepro.errors import CheckFailedError, FormatError
from krepro.formats.pointer import remote_of
from krepro.formats.text import our_side
from krepro.model import record as lock
from krepro.model.finding import Finding, errors_in
from krepro.model.folder import Folder
from krepro.model.op import Op
from krepro.model.record import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.verify.data import stored_object
from krepro.operations.verify.survey import FolderState, leftovers, orphans, survey
from krepro.producers.setup import setup_for
from krepro.toolchain.client import Request
from krepro.worker.cache import Cache


@dataclass(frozen=True)
class FolderPlan:
    op: Op
    state: FolderState
    keep: dict[str, BuiltObject]
    requests: list[Request]

    def stored_bytes(self, workspace: Workspace, name: str) -> bytes:
        folder, record = self.state.folder, self.state.record
        assert record is not None
        built, remote = record.objects[name], remote_of(workspace.read(folder.pointer) or b"")
        content = stored_object(workspace, folder, record, built, remote)
        if content is not None:
            return content
        path = f"{folder.path}/{built.file}"
        if not self.op.has_source:
            raise CheckFailedError(
                f"{path}: has no source to compile; run `{folder.pull_command}` or `{folder.import_command}`"
            )
        if self.op.is_pinned(folder.target, built):
            raise CheckFailedError(
                f"{path}: is pinned, so it is never compiled; run `{folder.pull_command}`"
            )
        raise CheckFailedError(
            f"{path}: changed during the regeneration; run `snakemake regen` again"
        )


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
    verdicts: Cache | None = None,
) -> Plan:
    """With `fresh`, nothing that is stored or cached is trusted to be what a compile would give."""
    chosen = workspace.narrow([*workspace.folders(), *orphans(workspace)], ops, targets)
    declared = set(workspace.folders())
    removed = [folder for folder in chosen if folder not in declared]
    folders, reasons, unchanged = [], [], 0
    for folder in chosen:
        if folder in declared:
            state = survey(workspace, folder, verdicts=None if fresh else verdicts)
            reasons += state.findings
            if fresh or errors_in(state.findings):
                folders.append(_plan_folder(workspace, state, fresh=fresh))
                unchanged += len(folders[-1].keep)
            else:
                unchanged += len(state.current)
    return Plan(folders, removed, [*reasons, *leftovers(workspace, removed)], unchanged)


def _plan_folder(workspace: Workspace, state: FolderState, *, fresh: bool) -> FolderPlan:
    op = workspace.ops[state.folder.op_path]
    if not op.has_source:
        return _plan_imported(workspace, op, state)
    setup = setup_for(workspace, op)
    recorded = state.record.objects if state.record else {}
    # Under new declarations, every object has to pass them like a new one.
    is_checked = state.record and state.record.declarations_sha256 == op.declarations_sha256
    keep, requests = {}, []
    for instance in op.instances_for(state.folder.target):
        name = instance.name
        is_usable = name in state.data.sound and not fresh
        if name in recorded and op.is_pinned(state.folder.target, recorded[name]):
            is_usable = name not in state.data.unfit  # if it is not at hand, that is an error
        if is_usable and is_checked and name in state.current:
            keep[name] = replace(state.current[name], priority=instance.priority)
        else:
            # If the source still lowers to the same IR, the stored bytes will do.
            stored = {"ir_sha256": recorded[name].ir_sha256} if is_usable else {}
            requests.append(Request(state.folder, name, instance.spec, setup, stored))
    return FolderPlan(op, state, keep, requests)


def _plan_imported(workspace: Workspace, op: Op, state: FolderState) -> FolderPlan:
    """Only its lock says which objects it has, so after a merge our side of that stands."""
    folder = state.folder
    try:
        record = state.record or lock.read(
            our_side(workspace.read(folder.lock) or b""), folder.lock
        )
    except FormatError:
        raise CheckFailedError(
            f"{folder.lock}: is missing or unreadable; restore it from git, or run `{folder.import_command}`"
        ) from None
    if state.data.unfit:
        raise CheckFailedError(
            f"{folder.path}: holds other objects than its lock; run `{folder.import_command}`"
        )
    return FolderPlan(op, replace(state, record=record), record.objects, [])
