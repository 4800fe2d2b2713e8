"""Every version that an object has had, and what caused each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from krepro.errors import FormatError
from krepro.model.lock import BuiltObject, Lock
from krepro.operations.history.causes import ObjectChange, object_change
from krepro.operations.history.revisions import History
from krepro.operations.history.search import Hit
from krepro.storage.git import Commit
from krepro.storage.graph import Graph


@dataclass(frozen=True)
class ObjectVersion:
    """An object, as one commit left it."""

    commit: Commit | None  # None is the working tree
    built: BuiltObject | None  # None if that commit removed it
    change: ObjectChange
    is_on_another_branch: bool = False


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
        if tip is None and (change := self._change(None, [head] if head else [])):
            yield ObjectVersion(None, self._object(None), change)
        if head is None:
            return
        ours = self._git.ancestors(head)
        for commit in self._git.touching(self._folder.lock, tip):
            if change := self._change(commit, self._git.parents(commit)):
                yield ObjectVersion(
                    self._git.commit(commit), self._object(commit), change, commit not in ours
                )

    def _change(self, commit: str | None, parents: list[str]) -> ObjectChange | None:
        """A merge makes a new version only if it has neither side's."""
        new = self._lock(commit)
        changes = []
        for old in [self._lock(parent) for parent in parents] or [None]:
            is_there = any(lock and self._file in lock.objects for lock in (old, new))
            changes.append(object_change(old, new, self._file) if is_there else None)
        return changes[0] if all(changes) else None

    def _object(self, commit: str | None) -> BuiltObject | None:
        lock = self._lock(commit)
        return lock.objects.get(self._file) if lock else None

    def _lock(self, commit: str | None) -> Lock | None:
        """With that object alone, under its file's name. A broken one counts as unchanged."""
        try:
            lock = self._history.lock(commit, self._folder)
        except FormatError:
            earlier = self._git.parents(commit) if commit else [self._git.head()]
            return self._lock(earlier[0]) if earlier and earlier[0] else None
        if lock is None:
            return None
        objects = {built.file: built for built in lock.objects.values() if built.file == self._file}
        skipped = {f"{name}.hsaco": row for name, row in lock.skipped.items()}
        return replace(lock, objects=objects, skipped=skipped)
