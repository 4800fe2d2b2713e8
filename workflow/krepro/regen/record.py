"""Collect the results of a regeneration, check that they are still current, and swap them in."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from krepro.common import Json
from krepro.common.cache import Cache
from krepro.common.inputs import Inputs
from krepro.errors import CheckFailedError
from krepro.formats import json_text
from krepro.model import old_formats
from krepro.model.finding import errors_in
from krepro.model.folder import Folder
from krepro.model.launches import describe_gap
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.workspace import Workspace
from krepro.regen import failure_logs, imported_folders
from krepro.regen.compile import Failure, ReadyObject, Result, Skip
from krepro.regen.plan import FolderPlan, Plan
from krepro.regen.swap import NewFolder, lock_and_recover, swap
from krepro.storage.files import cache_folder, write_atomically
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.checks.prebuilt_rows import check_rows_match_objects
from krepro.workspace.merges import add_merge_rules
from krepro.workspace.stored_objects import read_from_folder

SUMMARY = "build/regen.json"
_SUMMARY_VERSION = 1


@dataclass
class Summary:
    """A record of what a regeneration did. Its fields are written to `build/regen.json`."""

    compiled: int = 0
    cached: int = 0
    unchanged: int = 0
    failures: list[Failure] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # row counts, by the predicate's reason
    left_stale: list[str] = field(default_factory=list)  # folders where `names` left objects out
    partial: list[str] = field(default_factory=list)  # paths with the objects of failed folders

    def to_json(self) -> Json:
        """Return the document that is written to `build/regen.json`."""
        failures = [
            {
                "object": failure.label,
                "row": failure.place,
                "cause": failure.cause,
                "log": failure.log,
            }
            for failure in self.failures
        ]
        fields = dict(vars(self))
        fields["displaced"] = fields.pop("quarantined")  # the key that programs read
        return {
            "version": _SUMMARY_VERSION,
            **fields,
            "failed": len(failures),
            "failures": failures,
        }


def record(
    workspace: Workspace, plan: Plan, results: Iterable[Result], *, keeps_going: bool = False
) -> Summary:
    """Replace the planned folders with their new contents, and write and return the summary.

    `workspace` is the workspace as the plan saw it. If any object failed, no folder changes, and
    the next run finds the successful objects in the cache. With `keeps_going`, the folders without
    a failure are recorded all the same.
    """
    root = workspace.root
    results_by_folder = _group_results(plan, results)
    all_results = list(itertools.chain.from_iterable(results_by_folder.values()))
    summary = _summarise(plan, all_results)
    succeeded = [result.label for result in all_results if not isinstance(result, Failure)]
    failure_logs.remove_object_logs(root, succeeded)

    failed_folders = {failure.folder for failure in summary.failures}
    successful = []
    for folder_plan in plan.folders:
        if folder_plan.folder not in failed_folders:
            successful.append(folder_plan)
        elif keeps_going:
            _save_partial(workspace, folder_plan, results_by_folder[folder_plan.folder], summary)

    recordable = replace(plan, folders=successful)
    if recordable.has_work and (keeps_going or not failed_folders):
        _swap_folders(workspace, recordable, results_by_folder, summary)
        changed = {*plan.removed, *(folder_plan.folder for folder_plan in successful)}
        failure_logs.clean_up_folders(root, changed.difference(plan.left_stale))
    failure_logs.clean_up_folders(root, plan.current)
    write_atomically(root / SUMMARY, json_text.indented(summary.to_json()))
    return summary


def _group_results(plan: Plan, results: Iterable[Result]) -> dict[Folder, list[Result]]:
    """Return the results by folder, with a failure added for each folder that would be empty."""
    by_folder: dict[Folder, list[Result]] = {folder_plan.folder: [] for folder_plan in plan.folders}
    for result in results:
        by_folder[result.folder].append(result)
    for folder_plan in plan.folders:
        if failure := _check_not_all_skipped(folder_plan, by_folder[folder_plan.folder]):
            by_folder[folder_plan.folder].append(failure)
    return by_folder


def _check_not_all_skipped(plan: FolderPlan, results: list[Result]) -> Failure | None:
    """Return a failure if a folder would have no objects because all its rows are skipped."""
    if plan.keep or plan.left_out or plan.op.kept_in(plan.folder.target):
        return None
    skipped = [*plan.skipped.values(), *_list_skipped_rows(results)]
    if not skipped or len(skipped) < len(plan.skipped) + len(plan.tasks):
        return None
    first = skipped[0]
    cause = f"the predicate refuses every row for {plan.folder.target}, as here: {first.reason}"
    return Failure(plan.folder, first.name, plan.op.file, cause, SUMMARY)


def _list_skipped_rows(results: list[Result]) -> list[SkippedRow]:
    return [result.row for result in results if isinstance(result, Skip)]


def _summarise(plan: Plan, results: list[Result]) -> Summary:
    """Return the summary of the results, before any folder is recorded."""
    objects = [result for result in results if isinstance(result, ReadyObject)]
    cached = sum(made.is_cached for made in objects)
    skipped = [*plan.skipped, *_list_skipped_rows(results)]
    warnings: set[str] = set()
    for made in objects:
        warnings.update(f"{made.folder.op_path} {text}" for text in made.warnings)
    return Summary(
        compiled=len(objects) - cached,
        cached=cached,
        unchanged=plan.unchanged,
        failures=[result for result in results if isinstance(result, Failure)],
        warnings=[*sorted(warnings), *_list_launch_warnings(objects)],
        skipped=dict(Counter(row.reason for row in skipped).most_common()),
        left_stale=[folder.path for folder in plan.left_stale],
    )


def _list_launch_warnings(objects: list[ReadyObject]) -> Iterator[str]:
    """Yield one warning for each distinct gap in the objects' launches."""
    labels_by_gap: dict[str, set[str]] = {}
    for made in objects:
        for launch in made.built.launches:
            if gap := describe_gap(launch):
                labels_by_gap.setdefault(gap, set()).add(made.label)
    for gap, labels in labels_by_gap.items():
        others = f" and {len(labels) - 1} more" if len(labels) > 1 else ""
        yield f"{min(labels)}{others}: {gap}"


def _save_partial(
    workspace: Workspace, plan: FolderPlan, results: list[Result], summary: Summary
) -> None:
    """Write a failed folder's current objects under `build/`, and add that path to the summary."""
    objects = _collect_current_objects(workspace, plan, results, in_place={})
    if objects:
        files = {built.file: code for built, code in objects}
        path = failure_logs.write_partial_folder(workspace.root, plan.folder, files)
        summary.partial.append(path)


def _swap_folders(
    planned: Workspace, plan: Plan, results: dict[Folder, list[Result]], summary: Summary
) -> None:
    """Swap the plan's folders in under the workspace lock, and add the changes to the summary."""
    with lock_and_recover(planned.root) as quarantined:
        current = planned.read_again()
        # A generator lets the swap stage each folder before the next folder's objects are read.
        new_folders = (
            _assemble_folder(planned, current, folder_plan, results[folder_plan.folder])
            for folder_plan in plan.folders
        )
        declared = set(current.folders()) if plan.removed else set()
        removed = [folder for folder in plan.removed if folder not in declared]
        quarantined += swap(current, new_folders, removed, Cache(cache_folder()))
        if any(old_formats.needs_upgrade(folder_plan.state.lock) for folder_plan in plan.folders):
            add_merge_rules(current.root)
    summary.quarantined = quarantined
    summary.recorded = [folder_plan.folder.path for folder_plan in plan.folders]
    summary.removed = [folder.path for folder in removed]
    _require_rows_match_objects(Workspace(planned.root), plan)


def _require_rows_match_objects(workspace: Workspace, plan: Plan) -> None:
    """Raise if prebuilt objects' rows or authored descriptors disagree with a recorded folder."""
    for folder_plan in plan.folders:
        op, folder = folder_plan.op, folder_plan.folder
        lock = workspace.lock(folder) if op.attributes.rows else None
        if lock is None:
            continue
        for error in errors_in(check_rows_match_objects(workspace, op, folder, lock)):
            raise CheckFailedError(f"{error.path}: {error.message}; {error.repair}")


def _assemble_folder(
    planned: Workspace, current: Workspace, plan: FolderPlan, results: list[Result]
) -> NewFolder:
    """Return a folder's new contents, and raise if its op, toolchain or inputs have changed.

    `planned` is the workspace as the plan saw it, and `current` is the workspace as it is now.
    """
    op = plan.op
    recipe = plan.tasks[0].setup.recipe if plan.tasks else recipe_for(planned, op)
    if current.ops.get(op.path) != op or recipe_for(current, op) != recipe:
        raise _changed_error(f"{op.file} or its toolchain")

    if op.has_source:
        in_place = _read_objects_in_place(current, plan)
        objects = _collect_current_objects(current, plan, results, in_place)
    else:
        in_place = {}
        objects = imported_folders.load_imported_objects(current, plan.folder)
    skipped = {row.name: row for row in _list_skipped_rows(results)}
    for built, _ in objects:
        _require_unchanged(current, built.inputs)
    for row in skipped.values():
        _require_unchanged(current, row.inputs)

    # These objects are added after the check of the inputs, because they need not be current.
    objects += [(built, plan.read_object(current, built)) for built in plan.left_out.values()]
    objects += imported_folders.load_kept_objects(current, plan.folder)
    return NewFolder(
        op,
        plan.folder.target,
        recipe,
        objects={built.name: built for built, _ in objects},
        code={built.name: content for built, content in objects},
        skipped=plan.skipped | skipped,
        in_place=in_place.keys(),
        is_checked=_are_all_objects_checked(plan),
    )


def _read_objects_in_place(workspace: Workspace, plan: FolderPlan) -> dict[str, bytes]:
    """Return the objects to keep that the folder already holds intact, by file name."""
    contents = {}
    for built in plan.keep.values():
        if content := read_from_folder(workspace, plan.folder, built.file, built.sha256):
            contents[built.file] = content
    return contents


def _collect_current_objects(
    workspace: Workspace, plan: FolderPlan, results: list[Result], in_place: dict[str, bytes]
) -> list[tuple[BuiltObject, bytes]]:
    """Return the lock entry and the bytes of each unchanged or newly built object of a folder."""
    objects = []
    for built in plan.keep.values():
        content = in_place.get(built.file) or plan.read_object(workspace, built)
        objects.append((built, content))
    for result in results:
        if isinstance(result, ReadyObject):
            objects.append((result.built, result.code))
    return objects


def _are_all_objects_checked(plan: FolderPlan) -> bool:
    """Return whether every object of the new folder has been checked against its lock entry.

    A new object is checked when it is built. An unchanged object was checked during planning.
    """
    lock = plan.state.lock
    if not plan.op.has_source or plan.op.kept or plan.left_out or old_formats.needs_upgrade(lock):
        return False
    return plan.keep.keys() <= plan.state.data.sound


def _require_unchanged(workspace: Workspace, inputs: Inputs) -> None:
    if changes := workspace.changes(inputs):
        raise _changed_error(changes[0].path)


def _changed_error(what: str) -> CheckFailedError:
    return CheckFailedError(
        f"{what} changed during the regeneration, so nothing was recorded; run `snakemake regen` again"
    )
