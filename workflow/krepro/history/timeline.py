"""List every version that an object has had, with the cause of each, for `trace --history`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from krepro.errors import FormatError, NewerFormatError
from krepro.history.change_causes import ObjectChange, object_change
from krepro.history.revisions import History
from krepro.history.search import Hit
from krepro.model.lock import BuiltObject, Lock
from krepro.storage.checkout import Checkout
from krepro.storage.git import Commit
from krepro.storage.graph import Graph

_LOCK_ERRORS = (FormatError, NewerFormatError)
_UNKNOWN_CHANGE = ObjectChange("unknown", abi="", cause="this krepro cannot read its lock")


@dataclass(frozen=True)
class ObjectVersion:
    """An object as one commit left it."""

    commit: Commit | None  # None is the working tree
    built: BuiltObject | None  # None if the commit removed the object, or its lock is unreadable
    change: ObjectChange
    is_on_another_branch: bool = False
    is_current: bool = False  # this version is the one that is checked out


def timeline(history: History, hit: Hit, tip: str | None) -> list[ObjectVersion]:
    """Return an object's versions, newest first.

    With `tip`, the list covers that commit and its ancestors. Without it, the list covers every
    branch and the working tree.
    """
    return _Timeline(history, hit).versions(tip)


class _Timeline:
    """The history of one object's file. A `commit` of None stands for the working tree."""

    def __init__(self, history: History, hit: Hit) -> None:
        self._history = history
        self._git = Graph(history.workspace.root)
        self._folder = hit.folder
        self._file = hit.built.file

    def versions(self, tip: str | None) -> list[ObjectVersion]:
        """Return the versions, newest first, with the one that is checked out marked."""
        # A sparse checkout may leave the lock out. HEAD then stands in for the working tree.
        is_left_out = self._folder.lock in Checkout(self._history.workspace.root).left_out()
        current = self._object_at(self._git.head() if is_left_out else None)
        versions = list(self._find_versions(tip, with_working_tree=not (tip or is_left_out)))
        if current is None:
            return versions
        for index, version in enumerate(versions):
            has_current_bytes = version.built and version.built.sha256 == current.sha256
            if has_current_bytes and not version.is_on_another_branch:
                versions[index] = replace(version, is_current=True)
                break
        return versions

    def _find_versions(
        self, tip: str | None, *, with_working_tree: bool
    ) -> Iterator[ObjectVersion]:
        if with_working_tree:
            change = self._change_in(None)
            if change:
                yield ObjectVersion(None, self._object_at(None), change)
        head = tip or self._git.head()
        if head is None:
            return
        ancestors = self._git.ancestors(head)
        for commit in self._git.commits_touching([self._folder.lock], tip):
            if change := self._change_in(commit):
                yield ObjectVersion(
                    self._git.commit(commit),
                    self._object_at(commit),
                    change,
                    is_on_another_branch=commit not in ancestors,
                )

    def _change_in(self, commit: str | None) -> ObjectChange | None:
        """Return how a commit changed the object, or None if it did not.

        A merge counts as a change only if its version differs from that of every parent.
        """
        parents = self._parents(commit)
        try:
            new = self._lock_at(commit)
        except _LOCK_ERRORS:
            content = self._history.read(commit, self._folder.lock)
            inherited = [self._history.read(parent, self._folder.lock) for parent in parents]
            return None if content in inherited else _UNKNOWN_CHANGE

        old_locks = [self._last_readable_lock(parent) for parent in parents]
        if not old_locks:
            return self._compare(None, new)
        changes = [self._compare(old, new) for old in old_locks]
        return changes[0] if all(changes) else None

    def _compare(self, old: Lock | None, new: Lock | None) -> ObjectChange | None:
        """Return how the object differs between two locks, or None if neither has it."""
        if any(lock and self._file in lock.objects for lock in (old, new)):
            return object_change(old, new, self._file)
        return None

    def _parents(self, commit: str | None) -> list[str]:
        """Return a commit's parents. The parent of the working tree is HEAD."""
        if commit:
            return self._git.parents(commit)
        head = self._git.head()
        return [head] if head else []

    def _object_at(self, commit: str | None) -> BuiltObject | None:
        with contextlib.suppress(*_LOCK_ERRORS):
            if lock := self._lock_at(commit):
                return lock.objects.get(self._file)
        return None

    def _last_readable_lock(self, commit: str) -> Lock | None:
        """Return the commit's lock or, if that is unreadable, the latest readable one before it."""
        try:
            return self._lock_at(commit)
        except _LOCK_ERRORS:
            for earlier in self._git.commits_touching([self._folder.lock], commit):
                with contextlib.suppress(*_LOCK_ERRORS):
                    return self._lock_at(earlier)
        return None

    def _lock_at(self, commit: str | None) -> Lock | None:
        """Return the commit's lock, reduced to this one object and keyed by file name."""
        lock = self._history.lock(commit, self._folder)
        if lock is None:
            return None
        objects = {built.file: built for built in lock.objects.values() if built.file == self._file}
        skipped = {f"{name}.hsaco": row for name, row in lock.skipped.items()}
        return replace(lock, objects=objects, skipped=skipped)
