"""Every version that an object has had, and what caused each."""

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

_CANNOT_READ = (FormatError, NewerFormatError)
_UNREADABLE = ObjectChange("unknown", abi="", cause="this krepro cannot read its lock")


@dataclass(frozen=True)
class ObjectVersion:
    """An object, as one commit left it."""

    commit: Commit | None  # None is the working tree
    built: BuiltObject | None  # None if that commit removed it, or its lock cannot be read
    change: ObjectChange
    is_on_another_branch: bool = False
    is_current: bool = False


def timeline(history: History, hit: Hit, tip: str | None) -> list[ObjectVersion]:
    """Newest first: up to `tip`, or else on every branch and in the working tree."""
    return list(_Timeline(history, hit).versions(tip))


class _Timeline:
    def __init__(self, history: History, hit: Hit) -> None:
        self._history = history
        self._git = Graph(history.workspace.root)
        self._folder = hit.folder
        self._file = hit.built.file

    def versions(self, tip: str | None) -> Iterator[ObjectVersion]:
        head = tip or self._git.head()
        is_left_out = self._folder.lock in Checkout(self._history.workspace.root).left_out()
        current = self._object(self._git.head() if is_left_out else None)
        for version in self._each(tip, head, with_working_tree=not (tip or is_left_out)):
            built = version.built
            if (
                built
                and current
                and not version.is_on_another_branch
                and built.sha256 == current.sha256
            ):
                current = None
                yield replace(version, is_current=True)
            else:
                yield version

    def _each(
        self, tip: str | None, head: str | None, *, with_working_tree: bool
    ) -> Iterator[ObjectVersion]:
        if with_working_tree and (change := self._change(None)):
            yield ObjectVersion(None, self._object(None), change)
        if head is None:
            return
        ours = self._git.ancestors(head)
        for commit in self._git.commits_touching([self._folder.lock], tip):
            if change := self._change(commit):
                yield ObjectVersion(
                    self._git.commit(commit), self._object(commit), change, commit not in ours
                )

    def _change(self, commit: str | None) -> ObjectChange | None:
        """A merge makes a new version only if it has neither side's."""
        parents = self._parents(commit)
        try:
            new = self._lock(commit)
        except _CANNOT_READ:
            own, *theirs = (
                self._history.read(each, self._folder.lock) for each in (commit, *parents)
            )
            return None if own in theirs else _UNREADABLE
        changes = []
        for old in [self._last_readable(parent) for parent in parents] or [None]:
            is_there = any(lock and self._file in lock.objects for lock in (old, new))
            changes.append(object_change(old, new, self._file) if is_there else None)
        return changes[0] if all(changes) else None

    def _parents(self, commit: str | None) -> list[str]:
        return self._git.parents(commit) if commit else list(filter(None, [self._git.head()]))

    def _object(self, commit: str | None) -> BuiltObject | None:
        with contextlib.suppress(*_CANNOT_READ):
            if lock := self._lock(commit):
                return lock.objects.get(self._file)
        return None

    def _last_readable(self, commit: str) -> Lock | None:
        try:
            return self._lock(commit)
        except _CANNOT_READ:
            for earlier in self._git.commits_touching([self._folder.lock], commit):
                with contextlib.suppress(*_CANNOT_READ):
                    return self._lock(earlier)
        return None

    def _lock(self, commit: str | None) -> Lock | None:
        """With that object alone, under its file's name."""
        lock = self._history.lock(commit, self._folder)
        if lock is None:
            return None
        objects = {built.file: built for built in lock.objects.values() if built.file == self._file}
        skipped = {f"{name}.hsaco": row for name, row in lock.skipped.items()}
        return replace(lock, objects=objects, skipped=skipped)
