"""Turn a change of pointers into a table of what happened to each object, from git alone."""

from dataclasses import dataclass, replace

import pandas as pd

from krepro.errors import KreproError
from krepro.history.change_causes import ObjectChange, folder_cause, object_change, shipping_changes
from krepro.history.revisions import History
from krepro.history.temporary_copy import aside
from krepro.model.filters import EVERYTHING, Filters
from krepro.model.finding import Code, Finding, Severity
from krepro.model.folder import Folder
from krepro.model.lock import Lock, inputs_of
from krepro.model.measures import Measures, measures_of
from krepro.model.workspace import Workspace
from krepro.workspace.checks.leftovers import ops_among
from krepro.workspace.folder_state import findings_of

KEYS = ["op", "target", "name"]
# New columns come last, so that the older ones keep their places in a CSV file.
_ON_BOTH_SIDES = [*Measures._fields[:5], "priority", "sha256", *Measures._fields[5:]]
_SUFFIXES = ("_before", "_after")
_COLUMNS = [*KEYS, *ObjectChange._fields]
_COLUMNS += [column + suffix for column in _ON_BOTH_SIDES for suffix in _SUFFIXES]


@dataclass(frozen=True)
class Diff:
    """How the objects of two revisions differ."""

    before: str
    after: str | None  # None is the working tree
    objects: pd.DataFrame  # one row for each object that was added, removed or changed
    same_objects: dict[str, str]  # folders whose pointer moved although no object did, and why
    descriptors: dict[str, str]  # ops that ship otherwise, and which keys or files say so
    unchanged: int
    warnings: list[str]  # where the later side's locks do not describe its sources


def diff(
    workspace: Workspace, first: str, second: str | None, filters: Filters = EVERYTHING
) -> Diff:
    """`first` may also be `A..B`, or `A...B` for what B changed since it left A."""
    history = History(workspace)
    before, after = _commits(history, first, second)
    old = _locks(history, before)
    new = _locks(history, after)
    filters.require_known({*old, *new, *workspace.folders_with_a_lock()})
    filters = filters.widened({*old, *new})
    for folder, lock in (old | new).items():
        if not (filters.includes(folder) and filters.includes_producer(lock.recipe.producer)):
            old.pop(folder, None)
            new.pop(folder, None)
    for folder in old.keys() & new.keys():
        if old[folder].recipe.has_source != new[folder].recipe.has_source:
            old[folder], new[folder] = _named_by_file(old[folder]), _named_by_file(new[folder])

    table = _frame(old).merge(_frame(new), on=KEYS, how="outer", suffixes=_SUFFIXES)
    changes = {}  # by row of the table
    touched = set()
    for number, op, target, name in table[KEYS].itertuples():
        folder = Folder(op, target)
        if change := object_change(old.get(folder), new.get(folder), name):
            changes[number] = change
            touched.add(folder)
    unchanged = len(table) - len(changes)
    words = pd.DataFrame(changes.values(), index=list(changes), columns=list(ObjectChange._fields))
    table = table.join(words, how="inner").sort_values(KEYS).reset_index(drop=True)

    same_objects = {}
    for folder in sorted((old.keys() & new.keys()) - touched):
        if old[folder].contents != new[folder].contents:
            same_objects[folder.path] = folder_cause(old[folder], new[folder])
    descriptors = {}
    for op_path in sorted({folder.op_path for folder in old.keys() & new.keys()}):
        if causes := shipping_changes(history.op(before, op_path), history.op(after, op_path)):
            descriptors[op_path] = ", ".join(causes)
    warnings = _staleness(history, after)
    return Diff(before, after, table[_COLUMNS], same_objects, descriptors, unchanged, warnings)


def _commits(history: History, first: str, second: str | None) -> tuple[str, str | None]:
    git = history.git
    if second:
        return git.resolve(first), git.resolve(second)
    if "..." in first:
        start, _, end = first.partition("...")
        return git.merge_base(start or "HEAD", end or "HEAD"), git.resolve(end or "HEAD")
    if ".." in first:
        start, _, end = first.partition("..")
        return git.resolve(start or "HEAD"), git.resolve(end or "HEAD")
    return git.resolve(first), None


def _staleness(history: History, commit: str | None) -> list[str]:
    """Only locks are compared, so a change that was not regenerated would look like none."""
    try:
        findings = _findings_at(history, commit)
    except KreproError as error:
        return [f"its sources could not be checked: {error}"]
    return [
        f"{finding.path}: {finding.message}"
        for finding in findings
        if finding.severity is Severity.ERROR or finding.code is Code.SPARSE_CHECKOUT
    ]


def _findings_at(history: History, commit: str | None) -> list[Finding]:
    workspace = history.workspace
    if commit is None:
        return findings_of(workspace, workspace.folders(), with_data=False)
    locks = _locks(history, commit).values()
    inputs = inputs_of(built for lock in locks for built in lock.objects.values())
    ops = ops_among(workspace, history.git.files(commit))
    with aside(history, commit, ops, with_rows=True) as copy:
        copy.fill(inputs)
        copy.borrow(inputs)
        return findings_of(copy, copy.folders(), with_data=False)


def _locks(history: History, commit: str | None) -> dict[Folder, Lock]:
    found = {folder: history.lock(commit, folder) for folder in history.folders(commit)}
    return {folder: lock for folder, lock in found.items() if lock}


def _named_by_file(lock: Lock) -> Lock:
    """An object without a source has its suffix in its name."""
    return replace(lock, objects={built.file: built for built in lock.objects.values()})


def _frame(locks: dict[Folder, Lock]) -> pd.DataFrame:
    rows = []
    for folder, lock in locks.items():
        for name, built in lock.objects.items():
            keys = {"op": folder.op_path, "target": folder.target, "name": name}
            measures = measures_of(built, folder.target)._asdict()
            rows.append(keys | measures | {"priority": built.priority, "sha256": built.sha256})
    columns = [*KEYS, *_ON_BOTH_SIDES]
    kinds = dict.fromkeys(columns, "Int64") | dict.fromkeys([*KEYS, "sha256"], "string")
    return pd.DataFrame(rows, columns=columns).astype(kinds)
