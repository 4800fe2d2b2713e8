"""The course of a regeneration: prepare, validate, compile each batch, finish.

Snakemake runs the last three as jobs, which may be on other machines. `all_steps` runs them here.
"""

import contextlib
import functools
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.common.cache import Cache
from krepro.errors import CheckFailedError, KreproError
from krepro.model.finding import errors_in
from krepro.model.progress import Progress, Standing, Step, unwatched
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.regen.compile import Compilation, Failure, Result, Skip
from krepro.regen.plan import Goal, Plan, plan
from krepro.regen.record import SUMMARY, Summary, record
from krepro.regen.run_folder import Run, new_name
from krepro.regen.swap import exclusive
from krepro.storage.dvc import import_dvc
from krepro.storage.files import cache_folder
from krepro.toolchain.batches import TYPICAL_COST, cost_of, cut, meanwhile
from krepro.toolchain.client import Task, Worker
from krepro.workspace import locking
from krepro.workspace.checks.settings import check_settings, require_supported_keys

# The files of a run. Those of the three steps are the outputs of the rules in `regen.smk`.
_WORK = "work"
_VALIDATED = "validated"
RECORDED = "recorded"


@dataclass(frozen=True)
class Work:
    """A plan, cut into batches, with all that a step needs to know."""

    workspace: Workspace
    goal: Goal
    plan: Plan
    batches: list[list[Task]]
    costs: dict[str, float]  # by each task's label
    cache: Path
    started: float
    quarantined: list[str]  # in completing an earlier regeneration that was cut short


def prepare(root: Path, goal: Goal, *, cores: int = 1, is_dry: bool = False) -> Work:
    """Plan a regeneration. Unless it is a dry run, one that was cut short is completed first."""
    started = time.time()
    cache = cache_folder()
    with contextlib.ExitStack() as stack:
        quarantined = [] if is_dry else stack.enter_context(exclusive(root))
        if not is_dry:
            (root / SUMMARY).unlink(missing_ok=True)  # or it would outlive a run that fails early
        workspace = Workspace(root)
        planned = plan(workspace, goal, verdicts=Cache(cache))
    _require_sound_settings(workspace, planned)
    for op in (each.op for each in planned.folders if each.op.awaits_attaching):
        raise CheckFailedError(
            f"{op.file}: has a source now, and a regeneration would replace its adopted objects; "
            f"run `{command('krepro', 'attach', op.path)}` to compare them first"
        )
    costs = costs_of(planned)
    return Work(
        workspace,
        goal,
        planned,
        batches_of(planned, costs, cores),
        costs,
        cache,
        started,
        quarantined,
    )


def _require_sound_settings(workspace: Workspace, planned: Plan) -> None:
    for each in planned.folders:
        for finding in check_settings(each.op):
            raise KreproError(f"{finding.path}: {finding.message}; {finding.repair}")
        require_supported_keys(workspace, each.folder)


def hand_over(run: Run, work: Work) -> None:
    """Leave the work in a run that has begun, for its steps to find."""
    run.save(_WORK, work)


def work_of(run: Run) -> Work:
    work: Work = run.load(_WORK)
    return work


def validate(run: Run, work: Work, worker: Worker | None = None) -> None:
    run.save(_VALIDATED, _compilation(run, work, worker).validate(work.plan.tasks))


def compile_batch(
    run: Run, work: Work, number: int, worker: Worker | None = None
) -> Iterator[Step]:
    """A failed object is a result like another, so that the other batches finish and are cached."""
    results = []
    refusals: list[Failure] = run.load(_VALIDATED)
    if work.goal.keeps_going or not refusals:
        refused = {each.label for each in refusals}
        total = len(work.plan.tasks) - len(refused)
        tasks = [task for task in work.batches[number] if task.label not in refused]
        for result in _compilation(run, work, worker).compile(tasks):
            results.append(result)
            has_failed = isinstance(result, Failure)
            done = run.count_one(work.costs[result.label], has_failed=has_failed)
            yield Step(done, total, _event(result), result.label, has_failed)
    run.save(batch_file(number), results)


def standing(run: Run, work: Work) -> Standing | None:
    """Of all batches together. None once they have ended."""
    if is_compiled(run, work):
        return None
    counted = run.counted()
    failed = sum(has_failed for _, has_failed in counted)
    share = sum(cost for cost, _ in counted) / sum(work.costs.values())
    return Standing(len(counted), len(work.costs), failed, min(share, 1))


def finish(run: Run, work: Work) -> Summary:
    summary = record(
        work.workspace, work.plan, _results(run, work), keeps_going=work.goal.keeps_going
    )
    if not summary.failures:
        run.save(RECORDED, None)
    return summary


def is_compiled(run: Run, work: Work) -> bool:
    return all((run.folder / batch_file(number)).exists() for number in range(len(work.batches)))


def all_steps(run: Run, work: Work, progress: Progress = unwatched) -> Summary:
    """In this process. The worker that vets also compiles, and DVC is imported meanwhile."""

    def compile_one_batch(number: int, worker: Worker | None = None) -> None:
        for step in compile_batch(run, work, number, worker):
            progress(step)

    if work.batches:
        with _worker(run, work).kept_running() as worker:
            validate(run, work, worker)
            later = [functools.partial(compile_one_batch, n) for n in range(1, len(work.batches))]
            with meanwhile(import_dvc, *later):
                compile_one_batch(0, worker)
    return finish(run, work)


def complete(work: Work) -> Summary:
    """All the steps, in a run of their own."""
    if not work.batches:
        return record(work.workspace, work.plan, (), keeps_going=work.goal.keeps_going)
    run = Run(work.workspace.root, new_name())
    run.begin()
    try:
        return all_steps(run, work)
    finally:
        run.end()


def require_current(work: Work) -> None:
    """Fail for anything that has become stale since the plan was made."""
    root = work.workspace.root
    goal = replace(work.goal, is_all_fresh=False, fresh=frozenset())
    with locking.shared_lock(root):
        reasons = errors_in(plan(Workspace(root), goal, renew=False).reasons)
    reasons = [each for each in reasons if each not in work.plan.reasons]
    if reasons:
        first = reasons[0]
        raise CheckFailedError(
            f"{first.path}: {first.message}. A rule changed it after the regeneration was "
            "planned; run Snakemake again"
        )


def batch_file(number: int) -> str:
    return f"batch-{number}"


def batches_of(planned: Plan, costs: Mapping[str, float], cores: int) -> list[list[Task]]:
    """Folders of large objects come first, so that a long compile never starts last."""
    folders = [each.tasks for each in planned.folders if each.tasks]
    folders.sort(key=lambda tasks: -_mean([costs[task.label] for task in tasks]))
    tasks = [task for its_tasks in folders for task in its_tasks]
    return cut(tasks, [costs[task.label] for task in tasks], cores)


def costs_of(planned: Plan) -> dict[str, float]:
    """By the size that each task's object had, or else by those of its neighbours."""
    costs: dict[str, float] = {}
    for each in planned.folders:
        recorded = each.state.lock.objects if each.state.lock else {}
        known = {name: cost_of(built.size) for name, built in recorded.items()}
        usual = _mean(list(known.values())) if known else TYPICAL_COST
        costs |= {task.label: known.get(task.name, usual) for task in each.tasks}
    return costs


def _event(result: Result) -> str:
    if isinstance(result, Failure):
        return "FAILED"
    if isinstance(result, Skip):
        return "skipped"
    return "compiled" if result.is_generated else "cached"


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)


def _worker(run: Run, work: Work) -> Worker:
    return Worker(work.workspace.root, run.folder / "scratch")


def _compilation(run: Run, work: Work, worker: Worker | None) -> Compilation:
    return Compilation(work.workspace, work.plan, worker or _worker(run, work), Cache(work.cache))


def _results(run: Run, work: Work) -> Iterator[Result]:
    if work.batches:
        yield from run.load(_VALIDATED)
    for number in range(len(work.batches)):
        yield from run.load(batch_file(number))
