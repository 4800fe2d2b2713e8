"""Run a regeneration in four steps, which this module lists in order.

1. Plan: decide which folders are stale, and which of their objects to compile.
2. Validate: check the toolchain and the rows, before anything is compiled.
3. Compile: build the objects in batches. No tracked folder changes yet.
4. Record: replace the stale folders, and write their locks, digests and pointers.

Snakemake plans in its own process, and runs the other steps as jobs, which may be on other
machines. Each step therefore saves its result in the run's folder for the next step to load. The
functions after the four steps run them in one process, and report on a run.
"""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.common.cache import Cache
from krepro.errors import CheckFailedError, KreproError
from krepro.model.finding import errors_in
from krepro.model.progress import Progress, ProgressSnapshot, Step, ignore_progress
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.regen.batching import batches_of, costs_of
from krepro.regen.compile import Compilation, Failure, Result, Skip
from krepro.regen.plan import Goal, Plan, plan
from krepro.regen.record import SUMMARY, Summary, record
from krepro.regen.run_folder import Run, new_run_name
from krepro.regen.swap import lock_and_recover
from krepro.storage.cache.session import open_cache
from krepro.storage.cache.settings import read_settings
from krepro.storage.dvc.commands import import_dvc
from krepro.storage.files import cache_folder
from krepro.toolchain.batches import run_in_background
from krepro.toolchain.client import Task, Worker
from krepro.workspace import locking
from krepro.workspace.checks.settings import check_settings, require_supported_keys

# The files that the steps save in a run's folder. The rules in `regen.smk` declare `validated`,
# `recorded` and each batch's file as their outputs.
_WORK = "work"
_VALIDATED = "validated"
_UNCACHED = "uncached"
RECORDED = "recorded"

# One job checks and caches each object on a single core, which more workers than this would outrun.
_MOST_WORKERS_IN_ONE_JOB = 32


@dataclass(frozen=True)
class Work:
    """The result of the first step: a plan, its batches, and all else that later steps need."""

    workspace: Workspace
    goal: Goal
    plan: Plan
    batches: list[list[Task]]
    costs: dict[str, float]  # the estimated cost of each task, by its label
    cache: Path
    started: float
    quarantined: list[str]  # files moved while an interrupted regeneration was completed
    threads: int  # how many batches `run_steps` compiles at a time
    fits_in_one_job: bool  # whether the batches are sized for `run_steps`, and not for a job each


# Step 1: plan


def plan_work(
    root: Path, goal: Goal, *, cores: int = 1, is_dry: bool = False, needs_jobs: bool = False
) -> Work:
    """Plan a regeneration, and split its compiles into batches for `cores` cores.

    Unless this is a dry run, an interrupted regeneration is completed first. With `needs_jobs`, each
    batch is to be a job of its own, as on a cluster.
    """
    started = time.time()
    cache = cache_folder()
    read_settings()  # A wrong setting of the shared cache is refused here, and not by each job.
    with contextlib.ExitStack() as stack:
        quarantined = []
        if not is_dry:
            quarantined = stack.enter_context(lock_and_recover(root))
            # If this run fails early, the previous run's summary must not be taken for its own.
            (root / SUMMARY).unlink(missing_ok=True)
        workspace = Workspace(root)
        planned = plan(workspace, goal, verdicts=Cache(cache))
    _require_valid_settings(workspace, planned)
    _require_attached(planned)
    costs = costs_of(planned)
    fits_in_one_job = not needs_jobs and min(cores, len(costs)) <= _MOST_WORKERS_IN_ONE_JOB
    batches = batches_of(planned, costs, cores, reuses_workers=fits_in_one_job)
    threads = max(1, min(cores, len(batches)))
    return Work(
        workspace,
        goal,
        planned,
        batches,
        costs,
        cache,
        started,
        quarantined,
        threads,
        fits_in_one_job,
    )


def _require_valid_settings(workspace: Workspace, planned: Plan) -> None:
    """Raise if the op or the pointer of a planned folder has a setting that krepro refuses."""
    for folder_plan in planned.folders:
        for finding in check_settings(folder_plan.op):
            raise KreproError(f"{finding.path}: {finding.message}; {finding.repair}")
        require_supported_keys(workspace, folder_plan.folder)


def _require_attached(planned: Plan) -> None:
    """Raise if the plan would replace adopted objects that `krepro attach` has not compared."""
    for folder_plan in planned.folders:
        op = folder_plan.op
        if op.needs_attach:
            raise CheckFailedError(
                f"{op.file}: has a source now, and a regeneration would replace its adopted objects; "
                f"run `{command('krepro', 'attach', op.path)}` to compare them first"
            )


def save_work(run: Run, work: Work) -> None:
    """Save the work in the folder of a run that has begun, for the run's jobs to load."""
    run.save(_WORK, work)


def load_work(run: Run) -> Work:
    """Load the work that the first step saved in a run's folder."""
    work: Work = run.load(_WORK)
    return work


# Step 2: validate


def validate(run: Run, work: Work) -> None:
    """Check the toolchain and each row to compile, and save the failures of the refused rows."""
    _validate(run, work, _new_compilation(run, work, _new_worker(run, work)))


def _validate(run: Run, work: Work, compilation: Compilation) -> None:
    refusals = compilation.validate(work.plan.tasks)
    run.save(_UNCACHED, compilation.uncached)
    run.save(_VALIDATED, refusals)


def _new_compilation(run: Run, work: Work, worker: Worker) -> Compilation:
    return Compilation(work.workspace, work.plan, worker, open_cache(work.cache))


def _new_worker(run: Run, work: Work) -> Worker:
    return Worker(work.workspace.root, run.folder / "scratch")


# Step 3: compile


def compile_batch(run: Run, work: Work, number: int) -> Iterator[Step]:
    """Compile one batch and save its results, yielding the progress after each object.

    If validation refused any row, nothing is compiled, unless the goal is to keep going. A failed
    compile is saved as a result and not raised, so that the other batches finish and are cached.
    """
    compilation = _new_compilation(run, work, _new_worker(run, work))
    compilation.uncached = run.load(_UNCACHED)
    return _compile_batch(run, work, number, compilation)


def _compile_batch(run: Run, work: Work, number: int, compilation: Compilation) -> Iterator[Step]:
    results = []
    refusals: list[Failure] = run.load(_VALIDATED)
    if work.goal.keeps_going or not refusals:
        refused = {refusal.label for refusal in refusals}
        total = len(work.costs) - len(refused)
        tasks = [task for task in work.batches[number] if task.label not in refused]
        finished = run.finished_objects("regen")
        for result in compilation.compile(tasks):
            results.append(result)
            has_failed = isinstance(result, Failure)
            done = finished.add(result.label, work.costs[result.label], has_failed=has_failed)
            yield Step(done, total, _progress_event(result), result.label, has_failed)
    run.save(batch_file(number), results)


def batch_file(number: int) -> str:
    """Return the name of the file, in a run's folder, that holds a batch's results."""
    return f"batch-{number}"


def _progress_event(result: Result) -> str:
    if isinstance(result, Failure):
        return "FAILED"
    if isinstance(result, Skip):
        return "skipped"
    return "cached" if result.is_cached else "compiled"


# Step 4: record


def record_results(run: Run, work: Work) -> Summary:
    """Record the results of all batches, and mark the run as recorded unless an object failed."""
    results = _load_results(run, work)
    summary = record(work.workspace, work.plan, results, keeps_going=work.goal.keeps_going)
    if not summary.failures:
        run.save(RECORDED, None)
    return summary


def _load_results(run: Run, work: Work) -> Iterator[Result]:
    """Yield the failures of the rows that validation refused, and then each batch's results."""
    if work.batches:
        yield from run.load(_VALIDATED)
    for number in range(len(work.batches)):
        yield from run.load(batch_file(number))


# Running steps 2 to 4 in one process


def run_steps(run: Run, work: Work, progress: Progress = ignore_progress) -> Summary:
    """Validate, compile and record in this process.

    To save start-up time, the worker that validates goes on to compile.
    """
    if work.batches:
        with _new_worker(run, work).reuse_processes() as worker:
            compilation = _new_compilation(run, work, worker)
            _validate(run, work, compilation)
            _compile_in_threads(run, work, compilation, progress)
    return record_results(run, work)


def _compile_in_threads(run: Run, work: Work, compilation: Compilation, progress: Progress) -> None:
    """Compile all batches with one thread and one worker for each core, and import DVC meanwhile.

    A thread takes the next batch whenever it is free, so the cores finish together. After an error
    in one thread, such as a dead worker, nothing can be recorded, so the others stop too.
    """
    waiting = iter(range(len(work.batches)))
    has_error = threading.Event()

    def compile_with(own: Compilation) -> None:
        try:
            for number in waiting:
                for step in _compile_batch(run, work, number, own):
                    if has_error.is_set():
                        return
                    progress(step)
        except BaseException:
            has_error.set()
            raise

    def compile_with_a_new_worker() -> None:
        with _new_worker(run, work).reuse_processes() as worker:
            compile_with(compilation.with_worker(worker))

    other_threads = [compile_with_a_new_worker] * (work.threads - 1)
    with run_in_background(import_dvc, *other_threads):
        compile_with(compilation)


def run_to_completion(work: Work) -> Summary:
    """Validate, compile and record in a new run, and remove that run's folder afterwards."""
    if not work.batches:
        return record(work.workspace, work.plan, (), keeps_going=work.goal.keeps_going)
    run = Run(work.workspace.root, new_run_name())
    run.begin()
    try:
        return run_steps(run, work)
    finally:
        run.end()


# Checking on a run


def is_compiled(run: Run, work: Work) -> bool:
    """Return whether every batch has saved its results."""
    return all((run.folder / batch_file(number)).exists() for number in range(len(work.batches)))


def measure_progress(run: Run, work: Work) -> ProgressSnapshot | None:
    """Return the progress of all batches together, or None once they have all ended."""
    if is_compiled(run, work):
        return None
    return run.finished_objects("regen").measure(len(work.costs), sum(work.costs.values()))


def require_current(work: Work) -> None:
    """Raise if anything has become stale since the plan was made."""
    root = work.workspace.root
    goal = replace(work.goal, is_all_fresh=False, fresh=frozenset())
    with locking.shared_lock(root):
        reasons = errors_in(plan(Workspace(root), goal, renew=False).reasons)
    for reason in reasons:
        if reason not in work.plan.reasons:
            raise CheckFailedError(
                f"{reason.path}: {reason.message}. A rule changed it after the regeneration was "
                "planned; run Snakemake again"
            )
