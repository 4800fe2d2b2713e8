"""Gather what the batches made, check that it is still current, and swap it in."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from krepro.common import Json
from krepro.errors import CheckFailedError
from krepro.formats import json_text
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.operations.merging import add_merge_rules
from krepro.operations.regenerate import imported
from krepro.operations.regenerate.compile import Failure, Made
from krepro.operations.regenerate.plan import Plan
from krepro.operations.regenerate.swap import NewFolder, exclusive, swap
from krepro.producers import recipe_for
from krepro.storage.files import write_atomically

REPORT = "build/regen.json"


@dataclass
class Report:
    compiled: int = 0
    cached: int = 0
    unchanged: int = 0
    failures: list[Failure] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def to_json(self) -> Json:
        failures = [failure.to_json() for failure in self.failures]
        return {"version": 1, **vars(self), "failed": len(failures), "failures": failures}


def record(planned: Workspace, plan: Plan, results: Iterable[Made | Failure]) -> Report:
    """All or nothing: after any failure every folder stays as it was, and the cache has the rest."""
    report = Report(unchanged=plan.unchanged)
    made: dict[Folder, dict[str, Made]] = {}
    for result in results:
        if isinstance(result, Failure):
            report.failures.append(result)
        else:
            made.setdefault(result.folder, {})[result.built.name] = result
            report.compiled += result.compiled
            report.cached += not result.compiled
            report.warnings += [f"{result.folder.op_path} {text}" for text in result.warnings]
    report.warnings = sorted(set(report.warnings))
    if not report.failures and plan.has_work:
        with exclusive(planned.root) as displaced:
            now = Workspace(planned.root)
            removed = [folder for folder in plan.removed if folder not in now.folders()]
            report.displaced = displaced + swap(
                now, _new_folders(planned, now, plan, made), removed
            )
            if any(each.state.record and each.state.record.version == 1 for each in plan.folders):
                add_merge_rules(now.root)
        report.recorded = [each.state.folder.path for each in plan.folders]
        report.removed = [folder.path for folder in removed]
    write_report(planned.root, report)
    return report


def write_report(root: Path, report: Report) -> None:
    write_atomically(root / REPORT, json_text.indented(report.to_json()))


def _new_folders(
    planned: Workspace, now: Workspace, plan: Plan, made: dict[Folder, dict[str, Made]]
) -> Iterator[NewFolder]:
    for each in plan.folders:
        folder, fresh = each.state.folder, made.get(each.state.folder, {})
        recipe = each.requests[0].setup.recipe if each.requests else recipe_for(planned, each.op)
        if now.ops.get(each.op.path) != each.op or recipe_for(now, each.op) != recipe:
            raise _moved(f"{each.op.file} or its toolchain")
        if each.op.has_source:
            found = [(built, each.stored_bytes(now, built)) for built in each.keep.values()]
            found += [(result.built, result.code) for result in fresh.values()]
        else:
            found = imported.gather(now, folder)
        for built, _ in found:
            for change in now.changes(built.inputs)[:1]:
                raise _moved(change.path)
        objects = {built.name: built for built, _ in found}
        code = {built.name: content for built, content in found}
        yield NewFolder(each.op, folder.target, recipe, objects, code)


def _moved(what: str) -> CheckFailedError:
    return CheckFailedError(
        f"{what} changed during the regeneration, so nothing was recorded; run `snakemake regen` again"
    )
