"""Turn a change of pointers into a table of what happened to each object, from git alone."""

from dataclasses import dataclass

import pandas as pd

from krepro.common import Json
from krepro.common.inputs import Kind
from krepro.errors import KreproError
from krepro.formats.comparison import first_difference
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, Lock, merged_inputs
from krepro.operations.history.copies import aside
from krepro.operations.history.revisions import History
from krepro.operations.survey.folders import findings_of, ops_among
from krepro.operations.survey.sources import changed_keys, recipe_changes

KEYS = ["op", "target", "name"]
MEASURES = ["vgprs", "sgprs", "lds_bytes", "spills", "bytes"]
SIDES = ("before", "after")
COLUMNS = [*KEYS, "change", "abi", "cause"]
COLUMNS += [f"{column}_{side}" for column in (*MEASURES, "priority", "sha256") for side in SIDES]
NO_CAUSE = "no recorded input changed: the compiler is not reproducible here"


@dataclass(frozen=True)
class Diff:
    before: str
    after: str | None  # None is the working tree
    objects: pd.DataFrame  # one row for each object that was added, removed or changed
    same_objects: dict[str, str]  # folders whose pointer moved although no object did, and why
    unchanged: int
    warnings: list[str]  # where the later side's locks do not describe its sources


def measures(built: BuiltObject) -> Json:
    """For an object of several kernels: the hungriest one's registers and LDS, and all spills."""
    most = {name: max(getattr(kernel, name) for kernel in built.kernels) for name in MEASURES[:3]}
    spills = sum(kernel.vgpr_spills + kernel.sgpr_spills for kernel in built.kernels)
    return most | {"spills": spills, "bytes": built.size}


def diff(history: History, first: str, second: str | None) -> Diff:
    """`first` may also be `A..B`, or `A...B` for what B changed since it left A."""
    if second is None and ".." in first:
        start, dots, end = first.partition("..." if "..." in first else "..")
        first, second = start or "HEAD", end or "HEAD"
        first = history.git.merge_base(first, second) if dots == "..." else first
    before, after = history.git.resolve(first), second and history.git.resolve(second)
    old, new = (_records(history, commit) for commit in (before, after))
    table = _frame(old).merge(
        _frame(new), on=KEYS, how="outer", suffixes=[f"_{side}" for side in SIDES]
    )
    is_same = (table.sha256_before == table.sha256_after) & (
        table.priority_before == table.priority_after
    )
    table = table[~is_same.fillna(False)].sort_values(KEYS).reset_index(drop=True)
    verdicts = [
        _verdict(old.get(Folder(op, target)), new.get(Folder(op, target)), name)
        for op, target, name in table[KEYS].itertuples(index=False)
    ]
    table = table.join(pd.DataFrame(verdicts, columns=["change", "abi", "cause"]))
    touched = {Folder(op, target) for op, target in table[["op", "target"]].itertuples(index=False)}
    same_objects = {
        folder.path: _folder_cause(old[folder], new[folder])
        for folder in sorted(old.keys() & new.keys() - touched)
        if old[folder].contents != new[folder].contents
    }
    return Diff(
        before, after, table[COLUMNS], same_objects, int(is_same.sum()), _staleness(history, after)
    )


def _staleness(history: History, commit: str | None) -> list[str]:
    """Only locks are compared, so a change that was not regenerated would look like none."""
    try:
        if commit is None:
            workspace = history.workspace
            findings = findings_of(workspace, workspace.folders(), with_data=False)
        else:
            ops = ops_among(history.workspace, history.git.files(commit))
            with aside(history, commit, ops, with_rows=True) as copy:
                records = _records(history, commit).values()
                inputs = merged_inputs(*(record.objects for record in records))
                copy.fill(inputs)
                copy.borrow(inputs)
                findings = findings_of(copy, copy.folders(), with_data=False)
    except KreproError as error:
        return [f"its sources could not be checked: {error}"]
    told = (each for each in findings if each.severity == "error" or each.code == "sparse-checkout")
    return [f"{finding.path}: {finding.message}" for finding in told]


def _records(history: History, commit: str | None) -> dict[Folder, Lock]:
    found = {folder: history.record(commit, folder) for folder in history.folders(commit)}
    return {folder: record for folder, record in found.items() if record}


def _frame(records: dict[Folder, Lock]) -> pd.DataFrame:
    rows = [
        [
            folder.op_path,
            folder.target,
            name,
            built.sha256,
            built.priority,
            *measures(built).values(),
        ]
        for folder, record in records.items()
        for name, built in record.objects.items()
    ]
    kinds = dict.fromkeys([*KEYS, "sha256"], "string") | dict.fromkeys(
        ["priority", *MEASURES], "Int64"
    )
    return pd.DataFrame(rows, columns=list(kinds)).astype(kinds)


def _verdict(old: Lock | None, new: Lock | None, name: str) -> tuple[str, str, str]:
    if old is None or name not in old.objects:
        return "added", "", "new row" if old else "new op or target"
    if new is None or name not in new.objects:
        return "removed", "", "row removed" if new else "op or target removed"
    before, after = old.objects[name], new.objects[name]
    if before.sha256 == after.sha256:
        return "changed", "", f"priority {before.priority} -> {after.priority}"
    return "changed", _abi_change(before, after), "; ".join(_causes(old, new, name)) or NO_CAUSE


def _causes(old: Lock, new: Lock, name: str) -> list[str]:
    before, after = old.objects[name], new.objects[name]
    causes = _changed_paths(before, after)
    causes += [f"{key} in its row" for key in sorted(changed_keys(before.spec, after.spec))]
    return causes + [change for _, change in recipe_changes(old.recipe, new.recipe)]


def _changed_paths(before: BuiltObject, after: BuiltObject) -> list[str]:
    """A name that only one side looked for in vain is no cause."""
    differing = before.inputs ^ after.inputs
    return sorted({each.path for each in differing if each.kind not in (Kind.ABSENT, Kind.IMPORT)})


def _folder_cause(old: Lock, new: Lock) -> str:
    causes = {cause for name in old.objects for cause in _causes(old, new, name)}
    return "; ".join(sorted(causes)) or "the manifest"


def _abi_change(before: BuiltObject, after: BuiltObject) -> str:
    """What host code would have to change for."""
    changes = []
    if len(before.kernels) != len(after.kernels):
        changes.append(f"kernels {len(before.kernels)} -> {len(after.kernels)}")
    for old, new in zip(before.kernels, after.kernels, strict=False):
        for name in ("symbol", "block", "kernarg_segment_size"):
            if getattr(old, name) != getattr(new, name):
                changes.append(f"{name} {getattr(old, name)} -> {getattr(new, name)}")
        if len(old.arguments) != len(new.arguments):
            changes.append(f"arguments {len(old.arguments)} -> {len(new.arguments)}")
        elif old.arguments != new.arguments:
            at = first_difference(old.arguments, new.arguments)
            was, now = (
                "{3} {0} of {1} at {2}".format(*k.arguments[at]).removeprefix("None ")
                for k in (old, new)
            )
            changes.append(f"argument {at}: {was} -> {now}")
    return "; ".join(changes)
