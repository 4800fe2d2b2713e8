"""Compare the objects of two revisions for `krepro diff`, using only the locks in git."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import pandas as pd

from krepro.errors import KreproError
from krepro.model.filters import EVERYTHING, Filters
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock, inputs_of
from krepro.model.measures import Measures, measure_object
from krepro.model.repairs import Advice
from krepro.model.workspace import Workspace
from krepro.provenance.change_causes import (
    ObjectChange,
    object_change,
    pointer_change_cause,
    shipping_changes,
)
from krepro.provenance.regressions import Assessment, Pair, assess
from krepro.provenance.renames import pair_renamed
from krepro.provenance.revisions import History
from krepro.provenance.search import Hit
from krepro.provenance.temporary_copy import temporary_copy
from krepro.storage.checkout import Checkout
from krepro.workspace.checks.leftovers import find_ops_among
from krepro.workspace.folder_state import check_folders

KEY_COLUMNS = ["op", "target", "name"]
# Programs read the CSV file by position, so a new column must go at the end.
_COMPARED_COLUMNS = [*Measures._fields[:5], "priority", "sha256", *Measures._fields[5:]]


@dataclass(frozen=True)
class Diff:
    """The differences between the objects of two revisions."""

    before: str
    after: str | None  # None is the working tree
    objects: pd.DataFrame  # one row for each object that was added, removed or changed
    same_objects: dict[str, str]  # by folder: why its pointer changed although no object did
    descriptors: dict[str, str]  # by op: the keys and files that changed its descriptors or archive
    unchanged: int
    changes: list[Pair]  # the objects of that table, with both names of a renamed one in one pair
    assessment: Assessment
    # Where the later revision's locks do not match its sources. An edit that was not regenerated
    # would otherwise look like no change.
    staleness: list[Finding]

    @property
    def warnings(self) -> list[str]:
        """The findings of `staleness` as text."""
        return [f"{finding.path}: {finding.message}" for finding in self.staleness]


def diff(history: History, first: str, second: str | None, filters: Filters = EVERYTHING) -> Diff:
    """Compare two revisions, or one revision with the working tree if `second` is None.

    `first` may also be a range: `A..B`, or `A...B` for what B changed since it branched off A.
    """
    workspace = history.workspace
    before, after = _resolve_revisions(history, first, second)
    old = history.locks(before)
    new = history.locks(after)

    filters.require_known({*old, *new, *workspace.folders_with_a_lock()})
    filters = filters.with_serving_targets({*old, *new})
    left_out = set(Checkout(workspace.root).left_out()) if after is None else set()
    for folder in old.keys() & new.keys():
        if old[folder].recipe.has_source != new[folder].recipe.has_source:
            old[folder] = _keyed_by_file(old[folder])
            new[folder] = _keyed_by_file(new[folder])
    # This comes before the filters, which may select an object's new name and not its old one.
    old_selves = _find_renamed(old, before, new, after)
    unselected = set()
    for folder, lock in (old | new).items():
        is_selected = filters.includes(folder) and filters.includes_producer(lock.recipe.producer)
        if not is_selected or folder.lock in left_out:
            unselected.add(folder)
            old.pop(folder, None)
            new.pop(folder, None)
    common_folders = old.keys() & new.keys()

    table, unchanged = _compare_objects(old, new, filters)
    changed_folders = set(map(Folder, table["op"], table["target"]))
    same_objects = {}
    for folder in sorted(common_folders - changed_folders):
        if old[folder].contents != new[folder].contents and not filters.names:
            same_objects[folder.path] = pointer_change_cause(old[folder], new[folder])

    descriptors = {}
    for op_path in sorted({folder.op_path for folder in common_folders}):
        if causes := shipping_changes(history.op(before, op_path), history.op(after, op_path)):
            descriptors[op_path] = ", ".join(causes)

    changes = []
    for op_path, target, name in table[KEY_COLUMNS].itertuples(index=False):
        folder = Folder(op_path, target)
        changes.append(Pair(_find(old, before, folder, name), _find(new, after, folder, name)))
    changes = _join_renamed(changes, old_selves)
    staleness = _find_staleness(
        history, after, lambda folder: filters.includes(folder) and folder not in unselected
    )
    return Diff(
        before,
        after,
        table,
        same_objects,
        descriptors,
        unchanged,
        changes,
        assess(changes),
        staleness,
    )


def _resolve_revisions(history: History, first: str, second: str | None) -> tuple[str, str | None]:
    """Return the ids of the two commits to compare. The second is None for the working tree."""
    git = history.git
    if second:
        return git.resolve(first), git.resolve(second)
    start, end = history.resolve_range(first)
    return (start, end) if start else (end, None)


def _find_renamed(
    old: dict[Folder, Lock], before: str, new: dict[Folder, Lock], after: str | None
) -> dict[str, Hit]:
    """Return the old self of each renamed object, by the object's new path."""
    pairs = pair_renamed(_objects_not_in(new, old, before), _objects_not_in(old, new, after))
    return {new_hit.path: old_hit for old_hit, new_hit in pairs}


def _objects_not_in(
    others: dict[Folder, Lock], locks: dict[Folder, Lock], commit: str | None
) -> list[Hit]:
    """Return the objects of a revision's locks that the other revision lacks."""
    hits = []
    for folder, lock in locks.items():
        for name, built in lock.objects.items():
            if folder not in others or name not in others[folder].objects:
                hits.append(Hit(folder, built, lock, commit))
    return hits


def _join_renamed(changes: list[Pair], old_selves: dict[str, Hit]) -> list[Pair]:
    """Return the changes with each renamed object beside its old self, which is then not removed."""
    renamed = {old_selves[new.path].path for _, new in changes if new and new.path in old_selves}
    joined = []
    for old, new in changes:
        if new:
            joined.append(Pair(old or old_selves.get(new.path), new))
        elif old and old.path not in renamed:
            joined.append(Pair(old, None))
    return joined


def _find(locks: dict[Folder, Lock], commit: str | None, folder: Folder, name: str) -> Hit | None:
    lock = locks.get(folder)
    return Hit(folder, lock.objects[name], lock, commit) if lock and name in lock.objects else None


def _keyed_by_file(lock: Lock) -> Lock:
    """Return the lock with its objects keyed by file name.

    An imported object's name includes the file's suffix and a compiled object's does not, so only
    the file names match when a folder gains or loses its source.
    """
    return replace(lock, objects={built.file: built for built in lock.objects.values()})


def _compare_objects(
    old: dict[Folder, Lock], new: dict[Folder, Lock], filters: Filters
) -> tuple[pd.DataFrame, int]:
    """Return a table of the objects that differ, and the number of objects that do not."""
    table = _tabulate(old).merge(
        _tabulate(new), on=KEY_COLUMNS, how="outer", suffixes=("_before", "_after")
    )
    names = table["name"].str.removesuffix(".hsaco")
    filters.require_known_names(set(names))
    table = table[names.map(filters.includes_name).astype(bool)]
    changes_by_row = {}
    for row, op_path, target, name in table[KEY_COLUMNS].itertuples():
        folder = Folder(op_path, target)
        if change := object_change(old.get(folder), new.get(folder), name):
            changes_by_row[row] = change
    unchanged = len(table) - len(changes_by_row)

    descriptions = pd.DataFrame(
        changes_by_row.values(), index=list(changes_by_row), columns=list(ObjectChange._fields)
    )
    table = table.join(descriptions, how="inner").sort_values(KEY_COLUMNS).reset_index(drop=True)
    columns = [*KEY_COLUMNS, *ObjectChange._fields]
    for column in _COMPARED_COLUMNS:
        columns += [f"{column}_before", f"{column}_after"]
    return table[columns], unchanged


def _tabulate(locks: dict[Folder, Lock]) -> pd.DataFrame:
    """Return a table with one row for each object of the locks."""
    rows = []
    for folder, lock in locks.items():
        for name, built in lock.objects.items():
            keys = {"op": folder.op_path, "target": folder.target, "name": name}
            measures = measure_object(built, folder.target)._asdict()
            rows.append(keys | measures | {"priority": built.priority, "sha256": built.sha256})
    columns = [*KEY_COLUMNS, *_COMPARED_COLUMNS]
    dtypes = dict.fromkeys(columns, "Int64") | dict.fromkeys([*KEY_COLUMNS, "sha256"], "string")
    return pd.DataFrame(rows, columns=columns).astype(dtypes)


def _find_staleness(
    history: History, commit: str | None, is_selected: Callable[[Folder], bool]
) -> list[Finding]:
    """Return a finding for each way in which a revision's locks do not match its sources."""
    try:
        findings = _findings_at(history, commit, is_selected)
    except KreproError as error:
        advice = Advice("correct that, and run `snakemake regen`")
        return [
            Finding(
                Code.SOURCES_NOT_CHECKED, "its sources", f"could not be checked: {error}", advice
            )
        ]
    return [
        finding
        for finding in findings
        if finding.severity is Severity.ERROR or finding.code is Code.SPARSE_CHECKOUT
    ]


def _findings_at(
    history: History, commit: str | None, is_selected: Callable[[Folder], bool]
) -> list[Finding]:
    """Check the records and sources of a revision's folders, without reading any object."""

    def check(workspace: Workspace) -> list[Finding]:
        return check_folders(
            workspace, list(filter(is_selected, workspace.folders())), with_data=False
        )

    workspace = history.workspace
    if commit is None:
        return check(workspace)

    objects: list[BuiltObject] = []
    for lock in history.locks(commit).values():
        objects += lock.objects.values()
    inputs = inputs_of(objects)
    op_paths = find_ops_among(workspace, history.git.files(commit))
    with temporary_copy(history, commit, op_paths, with_rows=True) as copy:
        copy.fill(inputs)
        copy.borrow(inputs)
        return check(copy)
