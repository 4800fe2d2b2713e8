"""Work out each version that objects have had, following them across renames."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.regression import Regression, RegressionKind
from krepro.provenance.change_causes import ObjectChange, object_change
from krepro.provenance.lineage import Lineages
from krepro.provenance.lock_log import LockLog, Step
from krepro.provenance.regressions import Pair, assess
from krepro.provenance.renames import pair_renamed
from krepro.provenance.search import Hit

_UNKNOWN_CHANGE = ObjectChange("unknown", abi="", cause="this krepro cannot read its lock")


@dataclass(frozen=True, slots=True)
class Version:
    """What one commit did to one object."""

    step: Step
    old: Hit | None
    new: Hit | None  # None if the commit removed the object, or its lock cannot be read
    change: ObjectChange  # This may also be "renamed" or "unknown".

    @property
    def hit(self) -> Hit:
        """The object after the change, or else before it."""
        hit = self.new or self.old
        assert hit is not None
        return hit

    @property
    def is_unknown(self) -> bool:
        """Whether the commit's lock cannot be read."""
        return self.change is _UNKNOWN_CHANGE

    @property
    def renamed_from(self) -> Hit | None:
        """The object under its previous name, if this change renamed it."""
        return self.old if self.old and self.old.path != self.hit.path else None

    @property
    def regressions(self) -> list[Regression]:
        """The ways in which the object got worse. A rename is not among them."""
        if self.is_unknown:
            return []
        found = assess([Pair(self.old, self.new)]).regressions
        return [one for one in found if not (self.new and one.kind is RegressionKind.REMOVED)]


class Versions:
    """The versions in a log. Only the locks that a question needs are parsed."""

    def __init__(self, log: LockLog) -> None:
        self.log = log
        self._by_edit: dict[tuple[Step, Folder], list[Version]] = {}

    def lineages(self, folders: Iterable[Folder]) -> list[list[Version]]:
        """Return the versions of each object that was ever in these folders, oldest first."""
        asked = set(folders)
        followed: set[Folder] = set()
        needed = asked
        versions: list[Version] = []
        while needed != followed:
            followed = needed
            versions = list(self.in_folders(followed))
            renames = [version for version in versions if version.renamed_from]
            needed = followed.union(*map(_folders_of, renames))

        numbers = Lineages()
        lineages: dict[int, list[Version]] = {}
        for version in versions:
            if version.old is None:
                numbers.add(version.hit.path)
            elif version.renamed_from:
                numbers.rename(version.old.path, version.hit.path)
            lineages.setdefault(numbers.number_of(version.hit.path), []).append(version)
        return [
            lineage
            for lineage in lineages.values()
            if any(asked & _folders_of(version) for version in lineage)
        ]

    def in_folders(self, folders: Collection[Folder]) -> Iterator[Version]:
        """Yield the versions that are in these folders or leave them, oldest first."""
        steps = self.log.steps
        self.log.load(
            edit for step in steps for folder, edit in step.edits.items() if folder in folders
        )
        for step in steps:
            yield from self.in_step(step, folders)

    def in_step(self, step: Step, folders: Collection[Folder]) -> list[Version]:
        """Return the versions that one commit made in these folders, or moved out of them."""
        versions = self._without_renames(step, [one for one in step.edits if one in folders])
        targets = {one.hit.folder.target for one in versions if not (one.old and one.new)}
        if not targets:
            return versions
        others = [one for one in step.edits if one.target in targets and one not in folders]
        joined = _join_renames(versions + self._without_renames(step, others))
        return [one for one in joined if any(folder in folders for folder in _folders_of(one))]

    def _without_renames(self, step: Step, folders: list[Folder]) -> list[Version]:
        self.log.load(step.edits[folder] for folder in folders)
        versions = []
        for folder in folders:
            if (step, folder) not in self._by_edit:
                self._by_edit[step, folder] = list(self._compare_locks(step, folder))
            versions += self._by_edit[step, folder]
        return versions

    def _compare_locks(self, step: Step, folder: Folder) -> Iterator[Version]:
        """Yield the objects that a commit changed. In a merge they differ from every parent's."""
        before, after = step.edits[folder]
        old_locks = [_by_file(self.log.last_readable_lock(blob)) for blob in before]
        new_lock = _by_file(self.log.lock(after)) if after else None
        files = {file for lock in (*old_locks, new_lock) if lock for file in lock.objects}
        for file in sorted(files):
            # A merge is described against the first parent that has the object.
            old_lock = next((lock for lock in old_locks if _has(lock, file)), old_locks[0])
            old = _find(old_lock, folder, file, step.first_parent)
            if self.log.is_unreadable(step, folder):
                yield Version(step, old, None, _UNKNOWN_CHANGE)
                continue
            changes = [_describe(lock, new_lock, file) for lock in old_locks]
            change = next(
                change for lock, change in zip(old_locks, changes, strict=True) if lock is old_lock
            )
            if change and all(changes):
                yield Version(step, old, _find(new_lock, folder, file, step.commit_id), change)


def _folders_of(version: Version) -> set[Folder]:
    return {hit.folder for hit in (version.old, version.new) if hit}


def _by_file(lock: Lock | None) -> Lock | None:
    """Return a lock that is keyed by file names, which stay when a folder gains or loses its source."""
    if lock is None:
        return None
    objects = {built.file: built for built in lock.objects.values()}
    skipped = {f"{name}.hsaco": row for name, row in lock.skipped.items()}
    return replace(lock, objects=objects, skipped=skipped)


def _has(lock: Lock | None, file: str) -> bool:
    return lock is not None and file in lock.objects


def _find(lock: Lock | None, folder: Folder, file: str, commit: str | None) -> Hit | None:
    return Hit(folder, lock.objects[file], lock, commit) if lock and _has(lock, file) else None


def _describe(old: Lock | None, new: Lock | None, file: str) -> ObjectChange | None:
    """Return how an object differs between two locks, or None if it does not or neither has it."""
    before, after = (lock.objects.get(file) if lock else None for lock in (old, new))
    return None if before == after else object_change(old, new, file)


def _join_renames(versions: list[Version]) -> list[Version]:
    """Return one commit's versions, with the removal and the addition of a renamed object joined."""
    removed = [one.hit for one in versions if one.new is None and not one.is_unknown]
    added = [one.hit for one in versions if one.old is None]
    predecessors = {new.path: old for old, new in pair_renamed(removed, added)}
    vacated = {old.path for old in predecessors.values()}
    joined = []
    for version in versions:
        if old := predecessors.get(version.hit.path):
            joined.append(replace(version, old=old, change=_describe_rename(old, version.hit)))
        elif version.hit.path not in vacated:
            joined.append(version)
    return joined


def _describe_rename(old: Hit, new: Hit) -> ObjectChange:
    before, after = (replace(hit.lock, objects={new.label: hit.built}) for hit in (old, new))
    cause = f"renamed from {old.label}"
    if change := object_change(before, after, new.label):
        return ObjectChange("renamed", change.abi, f"{cause}; {change.cause}")
    return ObjectChange("renamed", abi="", cause=cause)
