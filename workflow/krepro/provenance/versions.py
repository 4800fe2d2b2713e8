"""Work out each version that objects have had, following them across renames and merges."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from krepro.model.folder import Folder
from krepro.model.regression import Regression, RegressionKind
from krepro.provenance.differences import Difference, Differences
from krepro.provenance.identities import Identities, KeptName, Rename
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
            identities.rename(step, list(_renames(versions)))
            if step.is_merge:
                identities.keep(step, self._kept_names(step, versions, followed))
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

    def _kept_names(
        self, merge: Step, versions: list[Version], followed: set[Folder]
    ) -> Iterator[KeptName]:
        """Yield the parent from which each name in a merge's locks has its object."""
        for version in versions:
            if version.old and version.new and not version.renamed_from:
                yield KeptName(version.old.commit, version.old.path)
        # An object that is just as in one parent is that parent's, whatever it was judged against.
        folders = (followed & merge.edits.keys()).union(*(one.folders for one in versions))
        paths = {path for folder in folders for path in self._paths_after(merge, folder)}
        for side, parent in enumerate(merge.parents):
            differences = self._differences.find(merge, side, folders)
            differing = {one.new.path for one in differences if one.new}
            yield from (KeptName(parent, path) for path in paths - differing)
            paths &= differing

    def _paths_after(self, step: Step, folder: Folder) -> list[str]:
        """Return the path of each object that a folder has after a step."""
        blob = step.edit_of(folder).after
        lock = self.log.lock(blob) if blob else None
        if lock is None:
            return []
        return [Hit(folder, built, lock, step.commit_id).path for built in lock.objects.values()]

    def _repeated_removal(self, merged: Version, other: list[Version]) -> list[Version]:
        """Return the end of an object that one parent changed, and the other replaced by `merged`.

            base --- R: removes k, renames b to k --- merge: takes R's k
                `--- E: edits k --------------------'

        `other` has the versions of the first k. If E is later in the log than R, they would end
        with E, as if that object still existed. So the merge repeats R's removal.
        """
        taken = [one for one in other if self.log.leads_to(one.step, merged.taken_from)]
        if not taken or taken[-1].new or other[-1].new is None or other[-1] is merged:
            return []
        inherited = frozenset(_aspects(merged.old, None))
        return [Version(merged.old, None, taken[-1].change, merged.step, inherited)]

    def _judge_merge(self, merge: Step) -> list[Version]:
        """Return a version of each object that differs from a parent that changed it, or from all."""
        sides = range(len(merge.parents))
        folders = set(merge.edits)
        for side in sides:
            folders.update(*(one.folders for one in self._differences.find(merge, side, folders)))
        by_object: dict[tuple[str, bool], dict[int, Difference]] = {}
        vacated = set()  # each name that a parent has for an object which the merge calls otherwise
        for side in sides:
            for one in self._differences.find(merge, side, folders):
                if one.renamed_from:
                    vacated.add((side, one.renamed_from.path))
                by_object.setdefault((one.hit.path, one.new is None), {})[side] = one

        branches = [self.log.branch(merge, side) for side in sides]
        versions = []
        for by_side in by_object.values():
            earliest = {
                side: self._earliest_version(branches[side], one.old or one.hit)
                for side, one in by_side.items()
                if one.old or (side, one.hit.path) not in vacated
            }
            judged = [side for side in earliest if earliest[side]]
            if not judged and len(by_side) == len(sides):
                judged = list(sides)
            candidates = [_merged(merge, side, by_side, earliest.get(side)) for side in judged]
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


def _renames(versions: list[Version]) -> Iterator[Rename]:
    """Yield the changes of name among one commit's versions."""
    for version in versions:
        if old := version.renamed_from:
            yield Rename(old.commit, old.path, version.hit.path)


def _merged(
    merge: Step, side: int, by_side: dict[int, Difference], earliest: Version | None
) -> Version:
    """Return a merge's version as judged against one parent, whose branch starts with `earliest`.

    The merge is not to blame for what another parent has already, unless this parent had improved it.

        base: 5 spills --- this parent: 0 spills ---------------- merge: 5 spills, scratch
                      `--- other parent: 5 spills, scratch ------'

    Here the merge inherits the scratch. It is to blame for the spills, since it lost their fix.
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
