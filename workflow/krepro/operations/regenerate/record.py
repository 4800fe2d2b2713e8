"""Gather what the batches made, check that it is still current, and swap it in."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from krepro.common import Json
from krepro.errors import CheckFailedError
from krepro.formats import json_text
from krepro.model.finding import errors_in
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.operations.merging import add_merge_rules
from krepro.operations.regenerate import imported
from krepro.operations.regenerate.compile import Failure, Made
from krepro.operations.regenerate.plan import FolderPlan, Plan
from krepro.operations.regenerate.swap import NewFolder, exclusive, swap
from krepro.operations.survey.attributes import mismatches
from krepro.storage.files import write_atomically
from krepro.toolchain.recipes import recipe_for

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
    displaced: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        failures = [
            {"object": each.label, "row": each.place, "cause": each.cause, "log": each.log}
            for each in self.failures
        ]
        return {
            "version": _SUMMARY_VERSION,
            **vars(self),
            "failed": len(failures),
            "failures": failures,
        }


def record(planned: Workspace, plan: Plan, results: Iterable[Made | Failure]) -> Summary:
    """All or nothing: after any failure every folder stays as it was, and the cache has the rest."""
    summary = Summary(unchanged=plan.unchanged)
    made: dict[Folder, list[Made]] = {}
    warnings = set()
    for result in results:
        if isinstance(result, Failure):
            summary.failures.append(result)
            continue
        made.setdefault(result.folder, []).append(result)
        if result.is_generated:
            summary.compiled += 1
        else:
            summary.cached += 1
        for text in result.warnings:
            warnings.add(f"{result.folder.op_path} {text}")
    summary.warnings = sorted(warnings)
    if plan.has_work and not summary.failures:
        _swap_all(planned, plan, made, summary)
    write_atomically(planned.root / SUMMARY, json_text.indented(summary.to_json()))
    return summary


def _swap_all(
    planned: Workspace, plan: Plan, made: dict[Folder, list[Made]], summary: Summary
) -> None:
    with exclusive(planned.root) as displaced:
        now = Workspace(planned.root)
        new = (_new_folder(planned, now, each, made.get(each.folder, [])) for each in plan.folders)
        removed = [folder for folder in plan.removed if folder not in now.folders()]
        summary.displaced = displaced + swap(now, new, removed)
        if any(each.state.lock and each.state.lock.version == 1 for each in plan.folders):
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
    planned: Workspace, now: Workspace, plan: FolderPlan, made: list[Made]
) -> NewFolder:
    op = plan.op
    recipe = plan.tasks[0].setup.recipe if plan.tasks else recipe_for(planned, op)
    if now.ops.get(op.path) != op or recipe_for(now, op) != recipe:
        raise _moved(f"{op.file} or its toolchain")
    if op.has_source:
        found = [(built, plan.stored_bytes(now, built)) for built in plan.keep.values()]
        found += [(each.built, each.code) for each in made]
    else:
        found = imported.gather(now, plan.folder)
    objects = {}
    code = {}
    for built, content in found:
        if changes := now.changes(built.inputs):
            raise _moved(changes[0].path)
        objects[built.name] = built
        code[built.name] = content
    return NewFolder(op, plan.folder.target, recipe, objects, code)


def _moved(what: str) -> CheckFailedError:
    return CheckFailedError(
        f"{what} changed during the regeneration, so nothing was recorded; run `snakemake regen` again"
    )
