"""List the commits in which an op's objects got worse, for `trace OP --history`."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.errors import KreproError
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.regression import Regression
from krepro.provenance.artifact import Query
from krepro.provenance.op_lineage import op_lineages
from krepro.provenance.revisions import History
from krepro.provenance.timeline import versions_up_to
from krepro.storage.git import Commit


@dataclass(frozen=True)
class WorseCommit:
    """A commit that made some of an op's objects worse, or that could not be judged."""

    commit: Commit | None  # None is the working tree
    is_on_another_branch: bool
    regressions: list[Regression]  # the worst first
    causes: list[str]
    unreadable_locks: list[str]


@dataclass(frozen=True)
class OpHistory:
    """The regressions in the history of one op."""

    op: str  # its latest path on this branch
    former_paths: list[str]
    commit_count: int  # how many commits changed its objects, for better or worse
    worse: list[WorseCommit]  # newest first
    is_shallow: bool


def op_history(history: History, query: Query) -> OpHistory | None:
    """Return the history of the op that a query names, or None if no op has had that name."""
    tip = history.git.resolve(query.revision) if query.revision else None
    versions = versions_up_to(history, tip)
    lineages = op_lineages(versions)
    path = _find_op(history, query.what, lineages.keys(), tip)
    if path is None:
        return None
    lineage = lineages[path]
    log = versions.log
    query.filters.require_known(log.folders)
    folders = {one for edit in lineage.steps.values() for one in edit.before | edit.after}
    paths = {folder.op_path for folder in folders}

    def aliases(folder: Folder) -> list[Folder]:
        return [replace(folder, op_path=other) for other in paths]

    filters = query.filters.with_serving_targets(one for f in folders for one in aliases(f))
    # --ops selects the op by any of its paths, and --without leaves a folder out by any of them.
    selecting, excluding = replace(filters, without=()), Filters(without=filters.without)
    selected = {
        folder
        for folder in folders
        if any(map(selecting.includes, aliases(folder)))
        and all(map(excluding.includes, aliases(folder)))
    }
    steps = {step: (edit.before | edit.after) & selected for step, edit in lineage.steps.items()}
    log.load(step.edits[folder] for step in steps for folder in steps[step])
    commit_count = 0
    worse = []
    for step, edit in reversed(lineage.steps.items()):
        changes = [
            version
            for version in versions.in_step(step, steps[step])
            if edit.covers(version) and filters.includes_producer(version.hit.lock.recipe.producer)
        ]
        unreadable = [
            folder.lock
            for folder in sorted(steps[step])
            if log.is_unreadable(step.edits[folder].after)
        ]
        commit_count += bool(changes or unreadable)
        regressions, causes = [], set()
        for version in changes:
            if found := version.regressions:
                regressions += found
                causes.add(version.change.cause)
        regressions.sort(key=lambda regression: -regression.factor)
        if regressions or unreadable:
            is_elsewhere = not log.is_on_this_branch(step)
            worse.append(
                WorseCommit(step.commit, is_elsewhere, regressions, sorted(causes), unreadable)
            )
    if filters.flags and not commit_count:
        raise KreproError(
            f"`{' '.join(query.filters.flags)}` leaves nothing of {path}; select more"
        )
    *former_paths, latest_path = lineage.paths
    return OpHistory(latest_path, former_paths, commit_count, worse, history.git.is_shallow)


def _find_op(history: History, what: str, paths: Collection[str], tip: str | None) -> str | None:
    """Return the op that has this path, folder or name. A present op wins over a past one."""
    root = history.workspace.root
    for path in paths:
        if what.rstrip("/") == path or Path(what).resolve() == root / path:
            return path
    named = [path for path in paths if posixpath.basename(path) == what]
    present = {folder.op_path for folder in history.folders(tip)}
    named = [path for path in named if path in present] or named
    if len(named) > 1:
        raise KreproError(f"{what!r} is the name of several ops; give one of {', '.join(named)}")
    return named[0] if named else None
