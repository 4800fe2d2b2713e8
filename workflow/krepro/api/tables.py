"""Implements `krepro.catalog` and `krepro.history`, which read only the locks in git."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

import pandas as pd

from krepro.api.columns import CATALOG, HISTORY, table_of
from krepro.common.garbage import collection_paused
from krepro.errors import KreproError
from krepro.model import params
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.lock import Lock
from krepro.model.measures import Measures, measure_kernel, measure_object
from krepro.model.spelling import split_names
from krepro.model.workspace import Workspace
from krepro.provenance.lock_log import LockLog
from krepro.provenance.revisions import History
from krepro.provenance.versions import Version, Versions


def catalog(path: str | os.PathLike[str] = ".", rev: str | None = None) -> pd.DataFrame:
    """Return a table with a row for each kernel of each object.

    `path` is a workspace, or any folder in one. `rev` is a git revision; without it, the table is of
    the working tree. docs/reference/python.md describes the columns.
    """
    revisions = _open(path, rev)
    if rev is not None and ".." in rev:
        raise KreproError(f"rev: {rev!r} is a range; give one revision, or use krepro.history")
    commit = None if rev is None else revisions.git.resolve(rev)
    _require_workspace(revisions, commit)
    with collection_paused():
        locks = revisions.locks(commit)
        rows = [row for folder, lock in locks.items() for row in _kernel_rows(folder, lock)]
        return table_of(rows, CATALOG)


def history(
    path: str | os.PathLike[str] = ".",
    rev: str | None = None,
    *,
    ops: str | Iterable[str] = (),
    targets: str | Iterable[str] = (),
    names: str | Iterable[str] = (),
) -> pd.DataFrame:
    """Return a table with a row for each version of each object, oldest first.

    `rev` is the last revision, or a range such as `v1..v2`. Without it, the table covers HEAD's
    history and the working tree. `ops`, `targets` and `names` select objects as the command line's
    filters do, by any name that an object has had. docs/reference/python.md describes the columns.
    """
    revisions = _open(path, rev)
    filters = Filters(_names("ops", ops), _names("targets", targets), _names("names", names))
    start, tip = (None, "HEAD") if rev is None else revisions.resolve_range(rev)
    _require_workspace(revisions, None if rev is None else tip)
    if revisions.git.is_shallow:
        message = (
            "this clone is shallow, so older versions are missing; run `git fetch --unshallow`"
        )
        warnings.warn(message, stacklevel=2)

    log = LockLog(revisions, tip, start=start, with_working_tree=rev is None)
    # A range may not touch a folder, which is still no misspelling.
    unchanged = revisions.locks(tip) if start and filters.flags else {}
    folders = log.folders | unchanged.keys()
    filters.require_known(folders)
    filters = filters.with_serving_targets(folders)
    with collection_paused():
        by_object = Versions(log).by_object(filter(filters.includes, folders))
        known_names = {_short_name(name) for lock in unchanged.values() for name in lock.objects}
        order = {step: index for index, step in enumerate(log.steps)}
        by_object.sort(key=lambda versions: (bool(versions[-1].new), order[versions[-1].step]))
        selected = []
        for versions, label in zip(by_object, _unique_labels(by_object), strict=True):
            hits = (hit for version in versions for hit in (version.old, version.new) if hit)
            its_names = {_short_name(hit.built.name) for hit in hits}
            known_names |= its_names
            if any(map(filters.includes_name, its_names)):
                selected += [(version, label) for version in versions]
        filters.require_known_names(known_names)
        selected.sort(key=lambda pair: (order[pair[0].step], pair[0].hit.path))
        return table_of([_version_row(*pair) for pair in selected], HISTORY)


def _open(path: object, rev: object) -> History:
    """Return the revisions of the workspace that contains a folder, after checking both arguments."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, not {type(path).__name__}")
    if not isinstance(rev, str | None):
        raise TypeError(f"rev must be a str such as 'HEAD~1', or None, not {type(rev).__name__}")
    if rev is not None and not (rev and rev.isprintable()):
        raise KreproError(f"rev: {rev!r} names no revision; give None for the working tree")
    folder = Path(os.path.expanduser(path))
    if not os.path.isdir(folder):
        raise KreproError(f"{path}: is no folder; give the folder of a workspace")
    root = Workspace.find_root(folder.resolve())
    if root is None:
        raise KreproError(
            f"no {params.FILE} in {folder.resolve()} or above it; give the folder of a workspace"
        )
    return History(Workspace(root))


def _require_workspace(revisions: History, commit: str | None) -> None:
    """Raise KreproError if a commit has no workspace in this folder, which is not an empty one."""
    if commit and revisions.read(commit, params.FILE) is None:
        raise KreproError(
            f"{revisions.workspace.root}: has no {params.FILE} in commit {commit[:12]}; give a later "
            "revision or, if the workspace has moved since, check that commit out"
        )


def _unique_labels(by_object: list[list[Version]]) -> list[str]:
    """Return each object's last label. If a later object has it too, the last commit is added."""
    lasts = [versions[-1] for versions in by_object]
    holders = {last.hit.label: last for last in lasts}
    return [
        last.hit.label
        if holders[last.hit.label] is last
        else f"{last.hit.label}@{(last.step.commit_id or 'uncommitted')[:12]}"
        for last in lasts
    ]


def _names(argument: str, value: object) -> tuple[str, ...]:
    """Return the names in a filter's argument, which is a text with commas or several texts."""
    words = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(word, str) for word in words):
        raise TypeError(f"{argument} must be a str or a list of them, not {value!r}")
    return tuple(split_names(*map(str, words)))


def _short_name(name: str) -> str:
    return name.removesuffix(".hsaco")


def _kernel_rows(folder: Folder, lock: Lock) -> Iterator[tuple[object, ...]]:
    """Yield a row for each kernel of a folder, in the order of `CATALOG`."""
    for name, built in sorted(lock.objects.items()):
        for kernel in built.kernels:
            yield (
                folder.op_path,
                folder.target,
                name,
                kernel.symbol,
                built.sha256,
                *measure_kernel(kernel, built, folder.target),
                kernel.vgpr_spills,
                kernel.sgpr_spills,
                kernel.wave_size,
                len(kernel.arguments),
                built.priority,
                lock.recipe.producer,
                lock.has_source_of(built),
                name in lock.altered_objects,
                f"{folder.path}/{built.file}",
                dict(built.spec),
            )


def _version_row(version: Version, label: str) -> tuple[object, ...]:
    """Return a version's row, in the order of `HISTORY`."""
    commit, hit, new = version.step.commit, version.hit, version.new
    commit_cells: tuple[object, ...] = (None, None, None, None)
    if commit:
        date = None
        with contextlib.suppress(ValueError):  # Git accepts a year after 9999.
            date = datetime.fromisoformat(commit.date)
        commit_cells = (commit.id, date, commit.author, commit.subject)
    measures = (
        measure_object(new.built, new.folder.target) if new else [None] * len(Measures._fields)
    )
    return (
        *commit_cells,
        label,
        hit.folder.op_path,
        hit.folder.target,
        hit.built.name,
        version.change.change,
        version.change.cause,
        version.change.abi,
        "; ".join(regression.description for regression in version.regressions),
        version.renamed_from.label if version.renamed_from else None,
        new.built.sha256 if new else None,
        *measures,
    )
