"""Find what changed since a revision, for `krepro audit --since`."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from krepro.errors import KreproError
from krepro.model.finding import errors_in
from krepro.model.lock import Lock
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.remote.source_build import unchanged_entries
from krepro.storage.checkout import Checkout
from krepro.workspace.folder_state import FolderState


@dataclass(frozen=True)
class FolderChange:
    """A folder that needs checking."""

    state: FolderState
    lock: Lock
    old_lock: Lock | None
    changed: set[str]  # the objects and skipped rows that are new, or are recorded in another way
    to_check: set[str]  # the objects to lint and run


def find_changes(history: History, base: str, states: Iterable[FolderState]) -> list[FolderChange]:
    """Return the folders that differ from `base` in their records, or in what their checks read.

    A stale or broken folder is left out, since the audit reports it already.
    """
    workspace = history.workspace
    paths = _paths_that_checks_may_read(workspace, Checkout(workspace.root).changed_since(base))
    changes = []
    for state in states:
        folder, lock = state.folder, state.lock
        if lock is None or errors_in(
            [one for one in state.findings if one not in state.data.findings]
        ):
            continue
        op = workspace.ops[folder.op_path]
        has_same_records = all(
            history.read(base, path) == workspace.read(path) for path in folder.records
        )
        old_lock = lock if has_same_records else _read_old_lock(history, base, state)
        changed = (lock.objects.keys() | lock.skipped.keys()) - unchanged_entries(old_lock, lock)
        changed |= _find_unpinned(history.op(base, op.path), op, lock)
        to_check = set(lock.objects)
        if not _may_affect_checks(workspace, op, paths):
            to_check &= changed
        if changed or to_check or not has_same_records:
            changes.append(FolderChange(state, lock, old_lock, changed, to_check))
    return changes


def _read_old_lock(history: History, base: str, state: FolderState) -> Lock | None:
    try:
        return history.lock(base, state.folder)
    except KreproError:  # Then every object counts as changed.
        return None


def _find_unpinned(old_op: Op | None, op: Op, lock: Lock) -> set[str]:
    """Return the objects that were pinned, and are now said to reproduce."""
    return {
        name
        for name, built in lock.objects.items()
        if old_op and old_op.is_pinned(lock.target, built) and not op.is_pinned(lock.target, built)
    }


def _paths_that_checks_may_read(workspace: Workspace, changed: Iterable[str]) -> list[str]:
    """Return the changed paths, without krepro's records and the ops' tables and notices."""
    unread: set[str] = set()
    for folder in workspace.folders():
        unread.update(folder.records)
    for op in workspace.ops.values():
        unread.update({*op.other_files, f"{op.path}/.gitignore"} - {_reference_of(op)})
    return [path for path in changed if path not in unread]


def _reference_of(op: Op) -> str | None:
    return posixpath.normpath(f"{op.path}/{op.reference}") if op.reference else None


def _may_affect_checks(workspace: Workspace, op: Op, paths: Sequence[str]) -> bool:
    """Return whether one of the changed paths may change what lint or numerics say of an op.

    No lock lists what a reference reads, so this goes by the places that it can import from. Of
    another op's folder there, only the modules count.
    """
    reference = _reference_of(op)
    if reference is None:
        return op.has_source and op.file in paths  # An imported object's faults are only warnings.
    real_reference = os.path.relpath((workspace.root / reference).resolve(), workspace.root)
    own = [op.path, posixpath.dirname(reference), posixpath.dirname(real_reference)]
    imported = [f"{op.path}/{folder}" for folder in op.settings.get("import_path", ())]
    for path in paths:
        if any(_overlaps(workspace, path, folder) for folder in own):
            return True
        is_in_an_op = any(path.startswith(f"{other}/") for other in workspace.ops)
        if is_in_an_op and not path.endswith(".py"):
            continue
        if any(_overlaps(workspace, path, folder) for folder in imported):
            return True
    return False


def _overlaps(workspace: Workspace, path: str, folder: str) -> bool:
    """Return whether a path lies in a folder, or is a submodule that holds the folder."""
    one, other = (os.path.normpath(workspace.root / each) + os.sep for each in (path, folder))
    return one.startswith(other) or other.startswith(one)
