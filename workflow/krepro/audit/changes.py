"""Find what changed since a revision, for `krepro audit --since`."""

import fnmatch
import os
import posixpath
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from krepro.common.inputs import parents
from krepro.errors import KreproError
from krepro.model.finding import errors_in
from krepro.model.lock import Lock
from krepro.model.op import FILE as OP_FILE
from krepro.model.op import Op
from krepro.model.workspace import Workspace
from krepro.provenance.revisions import History
from krepro.remote.source_build import unchanged_entries
from krepro.review import acceptances
from krepro.storage.checkout import Checkout
from krepro.workspace.folder_state import FolderState

# Outside the ops' folders, no reference is taken to read these, or a file whose path starts with a dot.
_NEVER_READ = ("*.md", "dvc.lock", "dvc.yaml", f"{acceptances.FOLDER}/*")


@dataclass(frozen=True)
class FolderChange:
    """A folder that needs checking."""

    state: FolderState
    lock: Lock
    old_lock: Lock | None
    changed: set[str]  # the objects and skipped rows that are new, or are recorded in another way
    to_check: set[str]  # the objects to lint and run
    as_precaution: set[str]  # those of them that are checked only because a shared file changed
    shared_files: set[str]  # the changed files that are in no op's folder

    @property
    def is_only_a_precaution(self) -> bool:
        """Whether nothing but a shared file gives a reason to check the folder."""
        return (
            self.old_lock is self.lock and self.to_check == self.as_precaution and not self.changed
        )


def find_changes(history: History, base: str, states: Iterable[FolderState]) -> list[FolderChange]:
    """Return the folders that differ from `base` in their records, or in what their checks read.

    A stale or broken folder is left out, since the audit reports it already.
    """
    workspace = history.workspace
    paths = _ChangedPaths(workspace, Checkout(workspace.root).changed_since(base))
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
        if not paths.may_affect_checks(op):
            to_check &= changed
        as_precaution: set[str] = set()
        if op.reference and paths.has_shared_file:
            as_precaution = lock.objects.keys() - to_check
        to_check |= as_precaution
        if changed or to_check or not has_same_records:
            changes.append(
                FolderChange(state, lock, old_lock, changed, to_check, as_precaution, paths.shared)
            )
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


class _ChangedPaths:
    """The changed paths that lint or numerics may read. No lock lists what a reference reads."""

    def __init__(self, workspace: Workspace, changed: Sequence[str]) -> None:
        self._root = workspace.root
        unread: set[str] = set()
        for folder in workspace.folders():
            unread.update(folder.records)
        self._linkable = [path for path in changed if path not in unread]
        for op in workspace.ops.values():
            unread.update({*op.other_files, f"{op.path}/.gitignore"})
        for op in workspace.ops.values():  # A reference may import any op's source.
            source = posixpath.normpath(f"{op.path}/{op.settings.get('source', '.')}")
            unread -= {source, _reference_of(op)}
        self._all = [path for path in changed if path not in unread]

        op_paths = set(workspace.ops)  # and those that were deleted
        op_paths.update(os.path.dirname(one) for one in changed if one.endswith(f"/{OP_FILE}"))
        shared = {path for path in self._all if op_paths.isdisjoint(parents(path))}
        self._importable = [path for path in self._all if path in shared or path.endswith(".py")]
        self.shared = shared
        self.has_shared_file = any(map(_may_be_read_by_any_reference, shared))

    def may_affect_checks(self, op: Op) -> bool:
        """Return whether one of the paths may change what lint or numerics say of an op's folder."""
        reference = _reference_of(op)
        if reference is None:
            return op.has_source and op.file in self._all  # An import's faults are only warnings.
        links = _links_in(self._root / op.path, skipped=op.targets)
        reference_file = self._root / reference
        own = [self._root / op.path, reference_file.parent, reference_file.resolve().parent]
        imported = [self._root / op.path / path for path in op.settings.get("import_path", ())]
        return (
            self._overlap(self._all, own)
            or self._overlap(self._linkable, links)  # also a table or a shipped file of any op
            or self._overlap(self._importable, imported)
        )

    def _overlap(self, paths: Collection[str], places: Collection[Path]) -> bool:
        """Return whether a path is or lies in one of the places, or is a submodule that holds one."""
        spellings = {f"{os.path.normpath(place)}/" for place in places}
        spellings |= {f"{os.path.realpath(place)}/" for place in places}
        for path in paths:
            changed = f"{os.path.normpath(self._root / path)}/"
            if any(changed.startswith(one) or one.startswith(changed) for one in spellings):
                return True
        return False


def _links_in(folder: Path, skipped: Collection[str] = ()) -> list[Path]:
    """Return the links at any depth of a folder, except in the subfolders named in `skipped`."""
    links = []
    for path in folder.iterdir():
        if path.is_symlink():
            links.append(path)
        elif path.is_dir() and path.name not in skipped:
            links += _links_in(path)
    return links


def _may_be_read_by_any_reference(path: str) -> bool:
    """Return whether a path that is in no op's folder is a source or data of the workspace."""
    is_hidden = any(part.startswith(".") for part in path.split("/"))
    return not (is_hidden or any(fnmatch.fnmatch(path, one) for one in _NEVER_READ))


def _reference_of(op: Op) -> str | None:
    return posixpath.normpath(f"{op.path}/{op.reference}") if op.reference else None
