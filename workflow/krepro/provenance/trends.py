"""Sum up each op's registers, spills and size at the commits that changed it, for the report."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import NamedTuple

from krepro.model import lock_figures
from krepro.model.folder import Folder
from krepro.model.lock_figures import Figures
from krepro.provenance.lock_log import LockLog
from krepro.provenance.op_lineage import OpLineage, op_lineages
from krepro.provenance.revisions import History
from krepro.provenance.versions import Versions
from krepro.storage.git import Commit

# A plot has no room for more, and this bounds the locks that a long history makes the report read.
MOST_POINTS = 100


@dataclass(frozen=True)
class Point:
    """An op's objects as one commit left them."""

    commit: Commit | None  # None is the working tree
    objects: int
    largest: Figures  # each figure may be that of another object
    total: Figures


@dataclass(frozen=True)
class Trend:
    """An op's figures along the first parents of HEAD."""

    former_paths: list[str]
    changes: int  # how many commits changed its locks
    unreadable: int  # how many points are missing because a lock cannot be read
    points: list[Point]  # oldest first; spread evenly if there are more than MOST_POINTS changes


class _LockSum(NamedTuple):
    """The figures of the objects in one lock."""

    objects: int
    largest: Figures
    total: Figures


class _State(NamedTuple):
    """The blob ids of an op's locks after a commit."""

    commit: Commit | None
    blobs: list[str]


def trends(
    history: History, op_paths: Collection[str], is_selected: Callable[[Folder], bool]
) -> dict[str, Trend]:
    """Return the trend of each of these ops that has a lock, over the selected targets."""
    log = LockLog(history, "HEAD", is_linear=True, with_working_tree=True)
    lineages = {
        path: lineage for path, lineage in op_lineages(Versions(log)).items() if path in op_paths
    }
    states = {path: _states_of(path, lineages[path], is_selected) for path in lineages}
    shown = {path: _spread(states[path]) for path in states}
    blobs = (blob for path in shown for state in shown[path] for blob in state.blobs)
    sums = {blob: _sum_up(lock_figures.read(content)) for blob, content in log.contents(blobs)}

    result = {}
    for path, lineage in lineages.items():
        points = []
        for commit, blobs_then in shown[path]:
            parts = [part for blob in blobs_then if (part := sums[blob])]
            if len(parts) == len(blobs_then):
                points.append(_combine(commit, parts))
        former_paths = [other for other in lineage.paths if other != path]
        result[path] = Trend(
            former_paths, len(states[path]), len(shown[path]) - len(points), points
        )
    return result


def _states_of(
    path: str, lineage: OpLineage, is_selected: Callable[[Folder], bool]
) -> list[_State]:
    """Return an op's selected locks after each commit that changed one and left any."""
    blobs: dict[Folder, str | None] = {}
    states = []
    for step, edit in lineage.steps.items():
        folders = edit.before | edit.after
        selected = [folder for folder in folders if is_selected(Folder(path, folder.target))]
        blobs |= {one: step.edits[one].after if one in edit.after else None for one in selected}
        if selected and any(blobs.values()):
            states.append(_State(step.commit, list(filter(None, blobs.values()))))
    return states


def _spread(states: list[_State]) -> list[_State]:
    """Return at most MOST_POINTS states at even distances, with the first and the last."""
    if len(states) <= MOST_POINTS:
        return states
    return [states[index * (len(states) - 1) // (MOST_POINTS - 1)] for index in range(MOST_POINTS)]


def _sum_up(objects: list[Figures] | None) -> _LockSum | None:
    """Return the figures of one lock, or None if it cannot be read."""
    if objects is None:
        return None
    columns = list(zip(Figures(0, 0, 0), *objects, strict=True))
    return _LockSum(len(objects), Figures(*map(max, columns)), Figures(*map(sum, columns)))


def _combine(commit: Commit | None, parts: list[_LockSum]) -> Point:
    """Return the figures of several locks together."""
    largest = map(max, zip(*(part.largest for part in parts), strict=True))
    total = map(sum, zip(*(part.total for part in parts), strict=True))
    return Point(commit, sum(part.objects for part in parts), Figures(*largest), Figures(*total))
