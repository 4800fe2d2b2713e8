"""Compare the objects of a commit with those of one of its parents, joining the renamed ones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.provenance.change_causes import ObjectChange, object_change
from krepro.provenance.lock_log import LockLog, Step
from krepro.provenance.renames import pair_renamed_or_replaced
from krepro.provenance.search import Hit

_UNKNOWN = ObjectChange("unknown", abi="", cause="this krepro cannot read its lock")
_READABLE_AGAIN = ObjectChange("changed", abi="", cause="its lock can be read again")


@dataclass(frozen=True, slots=True)
class Difference:
    """One object in a parent commit and in its child."""

    old: Hit | None
    new: Hit | None  # None if the child lacks the object, or its lock cannot be read
    change: ObjectChange

    @property
    def hit(self) -> Hit:
        """The object after the change, or else before it."""
        hit = self.new or self.old
        assert hit is not None
        return hit

    @property
    def folders(self) -> set[Folder]:
        """The folders that the object is in, before and after."""
        return {hit.folder for hit in (self.old, self.new) if hit}

    @property
    def is_unknown(self) -> bool:
        """Whether the child's lock cannot be read."""
        return self.change is _UNKNOWN

    @property
    def renamed_from(self) -> Hit | None:
        """The object under its previous name, if this change renamed it."""
        return self.old if self.old and self.old.path != self.hit.path else None


class Differences:
    """The differences in a log. Only the locks that a question needs are parsed.

    `side` is the index of one of a step's parents.
    """

    def __init__(self, log: LockLog) -> None:
        self._log = log
        self._by_folder: dict[tuple[Step, int, Folder], list[Difference]] = {}
        self._by_target: dict[tuple[Step, int, str], list[Difference]] = {}

    def find(self, step: Step, side: int, folders: Collection[Folder]) -> list[Difference]:
        """Return how the objects differ that are in these folders, or have left them."""
        edited = step.folders_differing_from(side)
        found = []
        for target in sorted({folder.target for folder in edited if folder in folders}):
            candidates = [folder for folder in edited if folder.target == target]
            asked = [folder for folder in candidates if folder in folders]
            others = [folder for folder in candidates if folder not in folders]
            differences = self._by_name(step, side, asked)
            if not (others and self._may_have_moved(step, side, differences, others)):
                found += _join_renames(differences, self._brought_in(step, side, asked))
                continue
            if (step, side, target) not in self._by_target:
                everything = self._by_name(step, side, candidates)
                brought_in = self._brought_in(step, side, candidates)
                self._by_target[step, side, target] = _join_renames(everything, brought_in)
            joined = self._by_target[step, side, target]
            found += [one for one in joined if not one.folders.isdisjoint(asked)]
        return found

    def _brought_in(self, step: Step, side: int, folders: list[Folder]) -> set[str]:
        """Return the digests that a merge's other parents have in these folders."""
        return self._log.digests(
            blob
            for folder in folders
            for other_side, blob in enumerate(step.edit_of(folder).before)
            if other_side != side
        )

    def _may_have_moved(
        self, step: Step, side: int, differences: list[Difference], others: list[Folder]
    ) -> bool:
        """Return whether any of these objects may have come from the other folders, or gone there."""
        pairs = [(one.old, one.new) for one in differences if one.old and one.new]
        if len(pairs) < len(differences):
            return True
        edits = [step.edit_of(folder) for folder in others]
        before = self._log.digests(edit.before[side] for edit in edits)
        after = self._log.digests(edit.after for edit in edits)
        return any(old.built.sha256 in after or new.built.sha256 in before for old, new in pairs)

    def _by_name(self, step: Step, side: int, folders: list[Folder]) -> list[Difference]:
        """Return the differences between objects of the same path."""
        self._log.load(step.edit_of(folder) for folder in folders)
        differences = []
        for folder in folders:
            if (step, side, folder) not in self._by_folder:
                self._by_folder[step, side, folder] = list(self._compare(step, side, folder))
            differences += self._by_folder[step, side, folder]
        return differences

    def _compare(self, step: Step, side: int, folder: Folder) -> Iterator[Difference]:
        edit, parent = step.edit_of(folder), step.parents[side]
        old_lock = _by_file(self._log.last_readable_lock(step, side, folder))
        new_lock = _by_file(self._log.lock(edit.after)) if edit.after else None
        was_unreadable = self._log.is_unreadable(edit.before[side])
        files = {file for lock in (old_lock, new_lock) if lock for file in lock.objects}
        for file in sorted(files):
            old = _find(old_lock, folder, file, parent)
            new = _find(new_lock, folder, file, step.commit_id)
            is_same = old and new and old.built == new.built
            if self._log.is_unreadable(edit.after):
                yield Difference(old, None, _UNKNOWN)
            elif not is_same and (change := object_change(old_lock, new_lock, file)):
                yield Difference(old, new, change)
            elif was_unreadable:
                yield Difference(old, new, _READABLE_AGAIN)


def _by_file(lock: Lock | None) -> Lock | None:
    """Return a lock that is keyed by file names, which stay when a folder gains or loses its source."""
    if lock is None:
        return None
    objects = {built.file: built for built in lock.objects.values()}
    skipped = {f"{name}.hsaco": row for name, row in lock.skipped.items()}
    return replace(lock, objects=objects, skipped=skipped)


def _find(lock: Lock | None, folder: Folder, file: str, commit: str | None) -> Hit | None:
    built = lock.objects.get(file) if lock else None
    return Hit(folder, built, lock, commit) if lock and built else None


def _join_renames(differences: list[Difference], brought_in: set[str]) -> list[Difference]:
    """Return the differences, with each renamed object's old and new name joined in one."""
    removed = [one.hit for one in differences if one.new is None and not one.is_unknown]
    added = [one.hit for one in differences if one.old is None]
    changed = [(one.old, one.new) for one in differences if one.old and one.new]
    pairs = pair_renamed_or_replaced(removed, added, changed, brought_in)
    if not pairs:
        return differences
    predecessors = {new.path: old for old, new in pairs}
    vacated = {old.path for old, _ in pairs}
    joined = []
    for one in differences:
        path = one.hit.path
        if path in predecessors:
            old = predecessors[path]
            if one.old and path not in vacated:
                replaced = ObjectChange("removed", abi="", cause=f"{old.label} took its name")
                joined.append(Difference(one.old, None, replaced))
            joined.append(Difference(old, one.new, _describe_rename(old, one.hit)))
        elif path not in vacated:
            joined.append(one)
        elif one.new and (change := object_change(None, one.new.lock, one.new.built.file)):
            joined.append(Difference(None, one.new, change))
    return joined


def _describe_rename(old: Hit, new: Hit) -> ObjectChange:
    before, after = (replace(hit.lock, objects={new.label: hit.built}) for hit in (old, new))
    cause = f"renamed from {old.label}"
    if change := object_change(before, after, new.label):
        return ObjectChange("renamed", change.abi, f"{cause}; {change.cause}")
    return ObjectChange("renamed", abi="", cause=cause)
