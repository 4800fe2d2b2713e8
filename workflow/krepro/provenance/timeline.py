"""List every version that an object has had, with the cause of each, for `trace --history`."""

import contextlib
from dataclasses import dataclass

from krepro.errors import FormatError, NewerFormatError
from krepro.provenance.lock_log import LockLog
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.versions import Version, Versions
from krepro.storage.checkout import Checkout


@dataclass(frozen=True)
class TimelineEntry:
    """A version of an object, and where it stands to the checkout."""

    version: Version
    is_on_another_branch: bool
    is_current: bool  # this version is the one that is checked out


def versions_up_to(history: History, tip: str | None) -> Versions:
    """Return the versions of a commit's history or, with None, of every branch and the working tree."""
    return Versions(LockLog(history, tip, with_working_tree=tip is None))


def timelines(history: History, hits: list[Hit], tip: str | None) -> list[list[TimelineEntry]]:
    """Return each object's versions under all of its names, newest first.

    With `tip`, a list covers that commit and its ancestors. Without it, a list covers every branch
    and the working tree.
    """
    versions = versions_up_to(history, tip)
    by_object = versions.by_object(hit.folder for hit in hits)
    is_here = versions.log.is_on_this_branch
    result = []
    for hit in hits:
        newest_first = _versions_of(hit, by_object, versions.log)[::-1]
        on_this_branch = (one for one in newest_first if is_here(one.step))
        current = next((one for one in on_this_branch if _is_checked_out(history, one)), None)
        result.append(
            [
                TimelineEntry(one, not is_here(one.step), is_current=one is current)
                for one in newest_first
            ]
        )
    return result


def _versions_of(hit: Hit, by_object: list[list[Version]], log: LockLog) -> list[Version]:
    """Return an object's versions. If several objects have had its name, its bytes decide."""
    candidates = []
    for index, versions in enumerate(by_object):
        for version in versions:
            if version.hit.path == hit.path:
                has_its_bytes = version.hit.built.sha256 == hit.built.sha256
                has_its_commit = version.step.commit_id == hit.commit
                is_here = log.is_on_this_branch(version.step)
                candidates.append((has_its_bytes, has_its_commit, is_here, index))
    return by_object[max(candidates)[-1]] if candidates else []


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
