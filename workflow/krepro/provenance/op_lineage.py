"""Follow ops through a history in which they are renamed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from krepro.model import op
from krepro.model.folder import Folder
from krepro.provenance.identities import Identities, KeptName, Rename
from krepro.provenance.lock_log import LockLog, Step
from krepro.provenance.versions import Version, Versions


@dataclass
class OpEdit:
    """The folders of one op whose locks a commit changed. A rename gives the two sides other paths."""

    before: set[Folder] = field(default_factory=set)
    after: set[Folder] = field(default_factory=set)

    def covers(self, version: Version) -> bool:
        """Return whether a version of the same commit is of one of this op's objects."""
        old, new = version.old, version.new
        return bool((old and old.folder in self.before) or (new and new.folder in self.after))


@dataclass
class OpLineage:
    """One op under all of its paths."""

    # Its paths on the branch in question, the latest last. Without any, its first path elsewhere.
    paths: list[str]
    steps: dict[Step, OpEdit] = field(default_factory=dict)  # oldest first


def op_lineages(versions: Versions) -> dict[str, OpLineage]:
    """Return, for each path that an op has had, the op that has it or last had it.

    An op of the branch in question wins over one of another branch.
    """
    log = versions.log
    identities = Identities(log)
    lineages: dict[int, OpLineage] = {}
    last_steps: dict[str, Step] = {}  # by the path that each changed

    def lineage_of(path: str, commit: str | None) -> OpLineage:
        return lineages.setdefault(identities.number_of(path, commit), OpLineage([path]))

    for step in log.steps:
        renames = list(_renamed_ops(versions, step))
        identities.rename(step, renames)
        if step.is_merge:
            identities.keep(step, _kept_paths(step, renames))
        for folder, edit in step.edits.items():
            path = folder.op_path
            for parent, blob in zip(step.parents, edit.before, strict=True):
                if blob:
                    lineage_of(path, parent).steps.setdefault(step, OpEdit()).before.add(folder)
            if edit.after:
                if not any(edit.before) or any(one.old == path for one in renames):
                    identities.add(step, path)
                lineage = lineage_of(path, step.commit_id)
                lineage.steps.setdefault(step, OpEdit()).after.add(folder)
            if log.is_on_this_branch(step) or not (
                path in last_steps and log.is_on_this_branch(last_steps[path])
            ):
                last_steps[path] = step
        for parent, old, new in renames:
            lineage = lineage_of(old, parent)
            if log.is_on_this_branch(step):
                lineage.paths = [*(other for other in lineage.paths if other != new), new]

    def owner(path: str, step: Step) -> OpLineage:
        return lineage_of(path, log.tip if log.is_on_this_branch(step) else step.commit_id)

    return {path: owner(path, step) for path, step in sorted(last_steps.items())}


def _kept_paths(merge: Step, renames: list[Rename]) -> Iterator[KeptName]:
    """Yield each op's path with the parent whose lock a merge took, or that alone has the lock."""
    renamed = {one.new for one in renames}
    for folder, edit in merge.edits.items():
        if edit.after is None:
            continue
        owners = [parent for parent, blob in zip(merge.parents, edit.before, strict=True) if blob]
        if edit.after in edit.before:
            yield KeptName(merge.parents[edit.before.index(edit.after)], folder.op_path)
        elif len(owners) == 1 and folder.op_path not in renamed:
            yield KeptName(owners[0], folder.op_path)


def _renamed_ops(versions: Versions, step: Step) -> Iterator[Rename]:
    """Yield each op that left its path in a commit, with the path that most of its objects took."""
    if not _may_rename_an_op(versions.log, step):
        return
    changes = versions.in_step(step, step.edits)
    moves = Counter(
        Rename(hit.commit, hit.folder.op_path, one.hit.folder.op_path)
        for one in changes
        if (hit := one.renamed_from) and hit.folder.op_path != one.hit.folder.op_path
    )
    read = versions.log.history.read
    sources, destinations = set(), set()
    for (parent, old, new), _ in moves.most_common():
        if old in sources or new in destinations:
            continue
        is_gone = read(step.commit_id, f"{old}/{op.FILE}") is None
        is_new = read(parent, f"{new}/{op.FILE}") is None
        if (is_gone or _is_replaced(versions.log, step, changes, old)) and (
            is_new or _is_replaced(versions.log, step, changes, new)
        ):
            sources.add(old)
            destinations.add(new)
            yield Rename(parent, old, new)


def _may_rename_an_op(log: LockLog, step: Step) -> bool:
    """Return whether a step moved locks or objects' bytes between ops, without parsing a lock."""
    edits = step.edits | step.carried
    if len({folder.op_path for folder in edits}) < 2:
        return False
    removes = any(edit.after is None for edit in edits.values())
    if removes and not all(all(edit.before) for edit in edits.values()):
        return True
    left, arrived = set(), set()
    # This reads all of the locks in one call of git.
    log.digests(blob for edit in edits.values() for blob in (*edit.before, edit.after))
    for edit in edits.values():
        before, after = log.digests(edit.before), log.digests([edit.after])
        left |= before - after
        arrived |= after - before
    return not left.isdisjoint(arrived)


def _is_replaced(log: LockLog, step: Step, changes: list[Version], path: str) -> bool:
    """Return whether none of the objects that an op has after a step was in that op before."""
    folders = [one for one in log.history.folders(step.commit_id) if one.op_path == path]
    blobs = [step.edits[folder].after if folder in step.edits else None for folder in folders]
    locks = [lock for blob in blobs if blob and (lock := log.lock(blob))]
    arrivals = sum(
        one.new.folder.op_path == path and not (one.old and one.old.folder.op_path == path)
        for one in changes
        if one.new
    )
    return len(locks) == len(folders) and arrivals == sum(len(lock.objects) for lock in locks)
