"""Run objects on an engine, in workers. Results on the CPU are cached."""

import contextlib
import enum
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.common.responses import (
    CannotRun,
    NumericsOutcome,
)
from krepro.errors import FormatError
from krepro.formats import loading
from krepro.model.workspace import Workspace
from krepro.numerics import result_cache
from krepro.numerics.subjects import Subject
from krepro.storage.cache.results import Kind
from krepro.storage.cache.session import open_cache
from krepro.toolchain import numerics_tools
from krepro.toolchain.batches import run_in_parallel
from krepro.toolchain.client import Task, Worker, scratch_worker
from krepro.toolchain.llvm_wheel import DISASSEMBLER
from krepro.toolchain.setup import require_unchanged
from krepro.workspace.stored_objects import find_stored_object


class Engine(enum.StrEnum):
    """A way to run an object, as `--engine` names it."""

    MACHINE = "machine"  # interprets the machine code on the CPU
    GPU = "gpu"


NOT_PULLED = CannotRun("its data has not been pulled")
_ACTIONS = {Engine.MACHINE: "CheckOnMachine", Engine.GPU: "CheckOnGpu"}  # in engines/actions.py
_prepared_caches: set[Path] = set()


@dataclass(frozen=True)
class Run:
    """The result of running one object on one engine."""

    subject: Subject
    engine: Engine
    outcome: NumericsOutcome
    is_cached: bool = False


def load_cached_run(workspace: Workspace, subject: Subject) -> Run | None:
    """Return an object's last run on the CPU from the local cache, unless its inputs have changed."""
    query = result_cache.query_for(workspace, subject)
    outcome = open_cache().find_local(query) or result_cache.load_early_failure(workspace, subject)
    return Run(subject, Engine.MACHINE, outcome, is_cached=True) if outcome else None


def load_cached_passes(
    workspace: Workspace, subjects: Iterable[Subject]
) -> Iterator[tuple[Subject, Run | None]]:
    """Yield each object with a run that spares a new one, from either cache, or else with None."""
    cache = open_cache()
    queries = [(subject, result_cache.query_for(workspace, subject)) for subject in subjects]
    folders = itertools.groupby(queries, lambda pair: pair[0].folder)
    cache.fetch_bundles(Kind.NUMERICS, ([query for _, query in pairs] for _, pairs in folders))
    for subject, outcome in cache.find_all(queries):
        if outcome and result_cache.is_reusable(outcome):
            yield subject, Run(subject, Engine.MACHINE, outcome, is_cached=True)
        else:
            yield subject, None


def run_on_cpu(
    workspace: Workspace,
    subjects: Sequence[Subject],
    jobs: int | None,
    sandbox: Path | None = None,
) -> Iterator[Run]:
    """Yield a run of each object on the machine engine, taking earlier passes from the cache.

    An object that failed before is run again. Failures are cached only so that `krepro report` can
    show them. With `sandbox`, the workers are confined to that folder.
    """
    pending = []
    for subject, cached in load_cached_passes(workspace, subjects):
        if cached:
            yield cached
        else:
            pending.append(subject)
    if not pending:
        return

    settings = numerics_tools.find_machine_engine_tools(workspace)
    prepare_check = functools.partial(_prepare_machine_check, workspace, settings)
    with scratch_worker(workspace.root) as default_worker:
        worker = replace(default_worker, engine=settings, confined_to=sandbox)
        if sandbox and workspace.is_current:
            _cache_the_interpreter(worker, pending[0].task)
        for run in run_in_batches(worker, Engine.MACHINE, pending, prepare_check, jobs):
            # Another commit's confined code is not trusted, so what it reports is not cached.
            if not sandbox or workspace.is_current:
                store_run(workspace, run)
            yield run


def _cache_the_interpreter(worker: Worker, task: Task) -> None:
    """Compile the interpreter once, since a confined worker cannot store it for the next one.

    This process is confined too, but its root, which it may write, is the engines' cache. So the
    task's toolchain must be the working tree's, and not one that another commit has chosen.
    """
    assert worker.engine.cache is not None
    cache = Path(worker.engine.cache)
    if cache not in _prepared_caches:
        _prepared_caches.add(cache)
        with contextlib.suppress(OSError):  # With a read-only cache, each worker compiles its own.
            cache.mkdir(exist_ok=True)
            replace(worker, root=cache).start_engine(_ACTIONS[Engine.MACHINE], task)


def store_run(workspace: Workspace, run: Run) -> None:
    """Put a run on the CPU into the cache."""
    result_cache.store(workspace, run.subject, None if run.outcome == NOT_PULLED else run.outcome)


def run_on_gpu(
    workspace: Workspace,
    settings: EngineSettings,
    contents: Mapping[Subject, bytes],
    *,
    is_timed: bool,
) -> Iterator[Run]:
    """Yield a run of each object on the GPU. `contents` has the bytes to load for each object.

    The objects run one at a time, because they would otherwise slow each other down.
    """

    def prepare_check(subject: Subject) -> NumericsCheck:
        return replace(subject.check, code=contents[subject], is_timed=is_timed)

    environment = numerics_tools.gpu_environment()
    with scratch_worker(workspace.root) as default_worker:
        worker = replace(
            default_worker, engine=settings, environment=environment, is_observed=False
        )
        yield from run_in_batches(worker, Engine.GPU, list(contents), prepare_check, jobs=1)


def run_in_batches(
    worker: Worker,
    engine: Engine,
    subjects: Sequence[Subject],
    prepare_check: Callable[[Subject], NumericsCheck | CannotRun],
    jobs: int | None,
) -> Iterator[Run]:
    """Run objects on an engine in parallel batches, and yield each run as it finishes.

    `prepare_check` adds an object's code to its check. It is called one batch at a time, so that
    the objects are never all in memory together.
    """
    require_unchanged(subject.task.setup for subject in subjects)
    subjects_by_task = {subject.task: subject for subject in subjects}
    processes = contextlib.ExitStack()
    this_thread = threading.local()

    def worker_of_this_thread() -> Worker:
        if worker.confined_to:
            # A confined process can read only what its first batch needs, so it serves no other.
            return worker
        if not hasattr(this_thread, "worker"):
            this_thread.worker = processes.enter_context(worker.reuse_processes())
        own_worker: Worker = this_thread.worker
        return own_worker

    def run_batch(batch: Sequence[Task]) -> Iterator[Run]:
        prepared = {}
        for task in batch:
            subject = subjects_by_task[task]
            check = prepare_check(subject)
            if isinstance(check, CannotRun):
                yield Run(subject, engine, check)
            else:
                prepared[replace(task, check=check)] = subject
        own_worker = worker_of_this_thread()
        for task, outcome in own_worker.check_numerics(_ACTIONS[engine], list(prepared)):
            yield Run(prepared[task], engine, outcome)

    with processes:
        yield from run_in_parallel(run_batch, list(subjects_by_task), jobs)


def _prepare_machine_check(
    workspace: Workspace, settings: EngineSettings, subject: Subject
) -> NumericsCheck | CannotRun:
    """Return an object's check with its loaded images, or the reason why it cannot be run."""
    if settings.library is None:
        return CannotRun(f"the package {DISASSEMBLER} is not installed beside krepro")
    content = find_stored_object(
        workspace, subject.folder, subject.built.file, subject.built.sha256
    )
    if content is None:
        return NOT_PULLED
    try:
        return replace(subject.check, images=loading.images(content))
    except FormatError as error:
        return CannotRun(f"it {error}")
