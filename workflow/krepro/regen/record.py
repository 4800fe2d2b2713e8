"""Gather what the batches made, check that it is still current, and swap it in."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from krepro.common import Json
from krepro.common.cache import Cache
from krepro.errors import CheckFailedError
from krepro.formats import json_text
from krepro.model import old_formats
from krepro.model.finding import errors_in
from krepro.model.folder import Folder
from krepro.model.launches import gap_in_words
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.regen import failure_logs, imported_folders
from krepro.regen.compile import Failure, Made, Result, Skip
from krepro.regen.plan import FolderPlan, Plan
from krepro.regen.swap import NewFolder, exclusive, swap
from krepro.storage.files import cache_folder, write_atomically
from krepro.toolchain.recipes import recipe_for
from krepro.workspace.checks.prebuilt_rows import mismatches
from krepro.workspace.merges import add_merge_rules
from krepro.workspace.stored_objects import in_its_folder

SUMMARY = "build/regen.json"
_SUMMARY_VERSION = 1


@dataclass
class Summary:
    """What a regeneration did."""

    compiled: int = 0
    cached: int = 0
    unchanged: int = 0
    failures: list[Failure] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    quarantined: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)  # rows, by the predicate's reason
    left_stale: list[str] = field(default_factory=list)  # folders, as `names` left objects out
    partial: list[str] = field(default_factory=list)  # where a failed folder's good objects are

    def to_json(self) -> Json:
        failed = [
            {"object": each.label, "row": each.place, "cause": each.cause, "log": each.log}
            for each in self.failures
        ]
        fields = dict(vars(self))
        fields["displaced"] = fields.pop("quarantined")  # the key that programs read
        return {
            "version": _SUMMARY_VERSION,
            **fields,
            "failed": len(failed),
            "failures": failed,
        }


def record(
    planned: Workspace, plan: Plan, results: Iterable[Result], *, keeps_going: bool = False
) -> Summary:
    """After any failure every folder stays as it was, unless it keeps going. The cache has the rest."""
    by_folder: dict[Folder, list[Result]] = {each.folder: [] for each in plan.folders}
    for result in results:
        by_folder[result.folder].append(result)
    for each in plan.folders:
        by_folder[each.folder] += _if_nothing_is_left(each, by_folder[each.folder])
    every = [result for its_results in by_folder.values() for result in its_results]
    summary = _summary_of(plan, every)
    failure_logs.forget_objects(
        planned.root, (each.label for each in every if not isinstance(each, Failure))
    )

    failed = {failure.folder for failure in summary.failures}
    if failed and keeps_going:
        for each in plan.folders:
            if each.folder in failed and (
                good := _objects_of(planned, each, by_folder[each.folder], {})
            ):
                files = {built.file: code for built, code in good}
                summary.partial.append(failure_logs.set_aside(planned.root, each.folder, files))
    whole = replace(plan, folders=[each for each in plan.folders if each.folder not in failed])
    if whole.has_work and (keeps_going or not failed):
        _swap_all(planned, whole, by_folder, summary)
        settled = [*plan.removed, *(each.folder for each in whole.folders)]
        failure_logs.forget_folders(planned.root, set(settled).difference(plan.left_stale))
    failure_logs.forget_folders(planned.root, plan.current)
    write_atomically(planned.root / SUMMARY, json_text.indented(summary.to_json()))
    return summary


def _if_nothing_is_left(plan: FolderPlan, results: list[Result]) -> list[Failure]:
    skipped = [*plan.skipped.values(), *(each.row for each in results if isinstance(each, Skip))]
    has_objects = plan.keep or plan.left_out or plan.op.kept_in(plan.folder.target)
    if has_objects or len(skipped) < len(plan.skipped) + len(plan.tasks) or not skipped:
        return []
    cause = (
        f"the predicate refuses every row for {plan.folder.target}, as here: {skipped[0].reason}"
    )
    return [Failure(plan.folder, skipped[0].name, plan.op.file, cause, SUMMARY)]


def _summary_of(plan: Plan, results: list[Result]) -> Summary:
    made = [each for each in results if isinstance(each, Made)]
    skipped = [*plan.skipped, *(each.row for each in results if isinstance(each, Skip))]
    warnings = {f"{each.folder.op_path} {text}" for each in made for text in each.warnings}
    return Summary(
        compiled=sum(each.is_generated for each in made),
        cached=sum(not each.is_generated for each in made),
        unchanged=plan.unchanged,
        failures=[each for each in results if isinstance(each, Failure)],
        warnings=[*sorted(warnings), *_launch_warnings(made)],
        skipped=dict(Counter(row.reason for row in skipped).most_common()),
        left_stale=[folder.path for folder in plan.left_stale],
    )


def _launch_warnings(made: list[Made]) -> Iterator[str]:
    labels: dict[str, list[str]] = {}
    for each in made:
        for gap in dict.fromkeys(filter(None, map(gap_in_words, each.built.launches))):
            labels.setdefault(gap, []).append(each.label)
    for gap, sharing in labels.items():
        others = f" and {len(sharing) - 1} more" if len(sharing) > 1 else ""
        yield f"{min(sharing)}{others}: {gap}"


def _swap_all(
    planned: Workspace, plan: Plan, results: dict[Folder, list[Result]], summary: Summary
) -> None:
    with exclusive(planned.root) as quarantined:
        now = planned.read_again()
        new = (_new_folder(planned, now, each, results[each.folder]) for each in plan.folders)
        removed = [folder for folder in plan.removed if folder not in now.folders()]
        summary.quarantined = quarantined + swap(now, new, removed, Cache(cache_folder()))
        if any(old_formats.needs_upgrade(each.state.lock) for each in plan.folders):
            add_merge_rules(now.root)
    summary.recorded = [each.folder.path for each in plan.folders]
    summary.removed = [folder.path for folder in removed]
    _require_named_objects(Workspace(planned.root), plan)


def _require_named_objects(workspace: Workspace, plan: Plan) -> None:
    """Rows of prebuilt objects, and authored descriptors, may name what the folders do not hold."""
    for each in plan.folders:
        lock = workspace.lock(each.folder) if each.op.attributes.rows else None
        findings = errors_in(mismatches(workspace, each.op, each.folder, lock)) if lock else []
        if findings:
            raise CheckFailedError(
                f"{findings[0].path}: {findings[0].message}; {findings[0].repair}"
            )


def _new_folder(
    planned: Workspace, now: Workspace, plan: FolderPlan, results: list[Result]
) -> NewFolder:
    op = plan.op
    recipe = plan.tasks[0].setup.recipe if plan.tasks else recipe_for(planned, op)
    if now.ops.get(op.path) != op or recipe_for(now, op) != recipe:
        raise _moved(f"{op.file} or its toolchain")
    in_place = _in_place(now, plan) if op.has_source else {}
    found = (
        _objects_of(now, plan, results, in_place)
        if op.has_source
        else imported_folders.gather(now, plan.folder)
    )
    skipped = {each.row.name: each.row for each in results if isinstance(each, Skip)}
    for inputs in (
        *(built.inputs for built, _ in found),
        *(row.inputs for row in skipped.values()),
    ):
        if changes := now.changes(inputs):
            raise _moved(changes[0].path)
    found += [(built, plan.stored_bytes(now, built)) for built in plan.left_out.values()]
    found += imported_folders.gather_kept(now, plan.folder)
    return NewFolder(
        op,
        plan.folder.target,
        recipe,
        objects={built.name: built for built, _ in found},
        code={built.name: content for built, content in found},
        skipped=plan.skipped | skipped,
        in_place=in_place.keys(),
        is_examined=_is_examined(plan),
    )


def _in_place(workspace: Workspace, plan: FolderPlan) -> dict[str, bytes]:
    """The objects that stay and that the folder has, by file."""
    found = {}
    for built in plan.keep.values():
        if content := in_its_folder(workspace, plan.folder, built.file, built.sha256):
            found[built.file] = content
    return found


def _objects_of(
    workspace: Workspace, plan: FolderPlan, results: list[Result], in_place: dict[str, bytes]
) -> list[tuple[BuiltObject, bytes]]:
    """Those that are of today's sources."""
    unchanged = [
        (built, in_place.get(built.file) or plan.stored_bytes(workspace, built))
        for built in plan.keep.values()
    ]
    return unchanged + [(each.built, each.code) for each in results if isinstance(each, Made)]


def _is_examined(plan: FolderPlan) -> bool:
    """A new object is examined as it is made, and one that stays was by the plan."""
    lock = plan.state.lock
    if not plan.op.has_source or plan.op.kept or plan.left_out or old_formats.needs_upgrade(lock):
        return False
    return plan.keep.keys() <= plan.state.data.sound


def _moved(what: str) -> CheckFailedError:
    return CheckFailedError(
        f"{what} changed during the regeneration, so nothing was recorded; run `snakemake regen` again"
    )
