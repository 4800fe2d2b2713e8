"""List every version that an object has had, with the cause of each, for `trace --history`."""

import contextlib
from dataclasses import dataclass

from krepro.errors import FormatError, NewerFormatError
from krepro.provenance.lock_log import LockLog
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.versions import Version, Versions
from krepro.storage.checkout import Checkout
from krepro.storage.graph import Graph


@dataclass(frozen=True)
class ObjectVersion:
    """A version of an object, and where it stands to the checkout."""

    version: Version
    is_on_another_branch: bool
    is_current: bool  # this version is the one that is checked out


def versions_up_to(history: History, tip: str | None) -> Versions:
    """Return the versions of a commit's history or, with None, of every branch and the working tree."""
    return Versions(LockLog(history, tip, with_working_tree=tip is None))


def own_commits(history: History, tip: str | None) -> set[str | None]:
    """Return the commits that are on no other branch than `tip` or HEAD. None is the working tree."""
    tip = tip or history.git.head()
    return {None, *(Graph(history.workspace.root).ancestors(tip) if tip else ())}


def timelines(history: History, hits: list[Hit], tip: str | None) -> list[list[ObjectVersion]]:
    """Return each object's versions under all of its names, newest first.

    With `tip`, a list covers that commit and its ancestors. Without it, a list covers every branch
    and the working tree.
    """
    lineages = versions_up_to(history, tip).lineages(hit.folder for hit in hits)
    own = own_commits(history, tip)
    result = []
    for hit in hits:
        newest_first = _lineage_of(hit, lineages, own)[::-1]
        on_this_branch = (one for one in newest_first if one.step.commit_id in own)
        current = next((one for one in on_this_branch if _is_checked_out(history, one)), None)
        result.append(
            [
                ObjectVersion(one, one.step.commit_id not in own, is_current=one is current)
                for one in newest_first
            ]
        )
    return result


def _lineage_of(hit: Hit, lineages: list[list[Version]], own: set[str | None]) -> list[Version]:
    """Return an object's versions. If several objects have had its name, its bytes decide."""
    candidates = []
    for index, lineage in enumerate(lineages):
        for version in lineage:
            if version.hit.path == hit.path:
                commit = version.step.commit_id
                has_its_bytes = version.hit.built.sha256 == hit.built.sha256
                candidates.append((has_its_bytes, commit == hit.commit, commit in own, index))
    return lineages[max(candidates)[-1]] if candidates else []


def _is_checked_out(history: History, version: Version) -> bool:
    """Return whether the working tree has a version's bytes under that version's name."""
    if version.new is None:
        return False
    folder, built = version.new.folder, version.new.built
    with contextlib.suppress(FormatError, NewerFormatError):
        lock = history.lock(None, folder)
        # A sparse checkout may leave the lock out. HEAD then stands in for the working tree.
        if lock is None and folder.lock in Checkout(history.workspace.root).left_out():
            lock = history.lock(history.git.head(), folder)
        present = lock.objects.values() if lock else ()
        return any((one.file, one.sha256) == (built.file, built.sha256) for one in present)
    return False
