"""Work out each version that objects have had, following them across renames and merges."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from krepro.model.folder import Folder
from krepro.model.regression import Regression, RegressionKind
from krepro.provenance.differences import Difference, Differences
from krepro.provenance.identities import Identities, Rename
from krepro.provenance.lock_log import LockLog, Step
from krepro.provenance.regressions import Pair, assess
from krepro.provenance.search import Hit

# A way in which an object can get worse: the kind, and the kernel if the object has several.
_Aspect = tuple[RegressionKind, str | None]


@dataclass(frozen=True, slots=True)
class Version(Difference):
    """What one commit did to one object."""

    step: Step
    # In a merge, the regressions that another parent brought along, and is blamed for.
    inherited: frozenset[_Aspect] = frozenset()
    taken_from: str | None = None  # in a merge, a parent that has the object just as it is now

    @property
    def regressions(self) -> list[Regression]:
        """The ways in which this commit made the object worse. A rename is not among them."""
        found = [] if self.is_unknown else _regressions(self.old, self.new)
        return [one for one in found if (one.kind, one.kernel) not in self.inherited]


class Versions:
    """The versions in a log. Only the locks that a question needs are parsed."""

    def __init__(self, log: LockLog) -> None:
        self.log = log
        self._differences = Differences(log)
        self._of_merges: dict[Step, list[Version]] = {}
        self._by_path: dict[tuple[Step, Folder], dict[str, Version]] = {}

    def by_object(self, folders: Iterable[Folder]) -> list[list[Version]]:
        """Return the versions of each object that was ever in these folders, oldest first."""
        asked = set(folders)
        followed: set[Folder] = set()
        needed = asked
        by_step: dict[Step, list[Version]] = {}
        while needed != followed:
            followed = needed
            by_step = self._in_folders(followed)
            needed = followed.union(*(one.folders for found in by_step.values() for one in found))

        identities = Identities(self.log)
        by_number: dict[int, list[Version]] = {}
        for step, versions in by_step.items():
            identities.rename(step, list(self._renames(versions)))
            for version in versions:
                if version.old is None:
                    identities.add(step, version.hit.path)
                number = identities.number_of(version.hit.path, version.hit.commit)
                by_number.setdefault(number, []).append(version)
                if version.taken_from and (old := version.old):
                    other = by_number.get(identities.number_of(old.path, old.commit), [])
                    other += self._repeated_removal(version, other)
        return [found for found in by_number.values() if any(asked & one.folders for one in found)]

    def in_step(self, step: Step, folders: Collection[Folder]) -> list[Version]:
        """Return the versions that one commit made in these folders, or moved out of them."""
        if not step.is_merge:
            differences = self._differences.find(step, 0, folders)
            return [Version(one.old, one.new, one.change, step) for one in differences]
        if step.edits.keys().isdisjoint(folders):
            return []
        if step not in self._of_merges:
            # A merge needs the merges before it. Taking them in order keeps the recursion shallow.
            for merge in (*self.log.merges_before(step), step):
                if merge not in self._of_merges:
                    self._of_merges[merge] = self._judge_merge(merge)
        return [one for one in self._of_merges[step] if not one.folders.isdisjoint(folders)]

    def _in_folders(self, folders: Collection[Folder]) -> dict[Step, list[Version]]:
        steps = self.log.steps
        self.log.load(
            edit for step in steps for folder, edit in step.edits.items() if folder in folders
        )
        return {step: self.in_step(step, folders) for step in steps}

    def _renames(self, versions: list[Version]) -> Iterator[Rename]:
        """Yield the names that one commit gave to objects. A later one overrides an earlier one."""
        for version in versions:
            if old := version.renamed_from:
                yield Rename(old.commit, old.path, version.hit.path)
        # Two parents may give one name to different objects. The one that a merge took keeps it.
        for version in versions:
            for hit in (version.renamed_from, version.new):
                if version.taken_from and hit and self._is_name_in_use(version.step, hit):
                    yield Rename(version.taken_from, hit.path, hit.path)

    def _repeated_removal(self, merged: Version, other: list[Version]) -> list[Version]:
        """Return the end of an object that one parent changed, and the other replaced by `merged`."""
        taken = [one for one in other if self.log.leads_to(one.step, merged.taken_from)]
        if not taken or taken[-1].new or other[-1].new is None or other[-1] is merged:
            return []
        inherited = frozenset(_aspects(merged.old, None))
        return [Version(merged.old, None, taken[-1].change, merged.step, inherited)]

    def _is_name_in_use(self, step: Step, hit: Hit) -> bool:
        blob = step.edit_of(hit.folder).after
        lock = self.log.lock(blob) if blob else None
        return lock is not None and hit.built.name in lock.objects

    def _judge_merge(self, merge: Step) -> list[Version]:
        """Return a version of each object that differs from a parent that changed it, or from all."""
        sides = range(len(merge.parents))
        folders = set(merge.edits)
        for side in sides:
            folders.update(*(one.folders for one in self._differences.find(merge, side, folders)))
        by_object: dict[tuple[str, bool], dict[int, Difference]] = {}
        for side in sides:
            for one in self._differences.find(merge, side, folders):
                by_object.setdefault((one.hit.path, one.new is None), {})[side] = one

        branches = [self.log.branch(merge, side) for side in sides]
        versions = []
        for by_side in by_object.values():
            earliest = {
                side: self._earliest_version(branches[side], one.old or one.hit)
                for side, one in by_side.items()
            }
            judged = [side for side in by_side if earliest[side]]
            if not judged and len(by_side) == len(sides):
                judged = list(sides)
            candidates = [_merged(merge, side, by_side, earliest[side]) for side in judged]
            if candidates:
                versions.append(max(candidates, key=lambda v: (len(v.regressions), bool(v.old))))
        return versions

    def _earliest_version(self, steps: list[Step], hit: Hit) -> Version | None:
        """Return the first of an object's versions in these steps, under whichever name."""
        earliest = None
        for step in reversed(steps):
            if version := self._versions_by_path(step, hit.folder).get(hit.path):
                earliest, hit = version, version.old or hit
        return earliest

    def _versions_by_path(self, step: Step, folder: Folder) -> dict[str, Version]:
        """Return a step's versions in a folder, by the path that each leaves or takes."""
        if folder not in step.edits:
            return {}
        if (step, folder) not in self._by_path:
            versions = self.in_step(step, [folder])
            left = {one.old.path: one for one in versions if one.old}
            self._by_path[step, folder] = left | {one.new.path: one for one in versions if one.new}
        return self._by_path[step, folder]


def _merged(
    merge: Step, side: int, by_side: dict[int, Difference], earliest: Version | None
) -> Version:
    """Return a merge's version as judged against one parent, whose branch starts with `earliest`.

    The merge is not to blame for what another parent has already, unless this parent had improved it.
    """
    difference = by_side[side]
    old, new = difference.old, difference.new
    worse = _aspects(old, new)
    inherited: set[_Aspect] = set()
    for other_side in set(range(len(merge.parents))) - {side}:
        other = by_side.get(other_side)
        if other is None:
            inherited |= worse
        elif other.old:
            inherited |= worse - _aspects(other.old, other.new)
    if inherited and earliest:
        inherited -= _aspects(old, earliest.old)
    same = (parent for index, parent in enumerate(merge.parents) if index not in by_side)
    taken_from = next(same, None) if new else None
    return Version(old, new, difference.change, merge, frozenset(inherited), taken_from)


def _regressions(old: Hit | None, new: Hit | None) -> list[Regression]:
    found = assess([Pair(old, new)]).regressions
    return [one for one in found if not (new and one.kind is RegressionKind.REMOVED)]


def _aspects(old: Hit | None, new: Hit | None) -> set[_Aspect]:
    return {(one.kind, one.kernel) for one in _regressions(old, new)}
