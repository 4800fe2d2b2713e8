"""Run objects on an engine, in workers. Results on the CPU are cached."""

import contextlib
import enum
import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from krepro.common.cache import Cache
from krepro.common.requests import EngineSettings, NumericsCheck
from krepro.common.responses import (
    CannotRun,
    CasesRun,
    Failed,
    NumericsOutcome,
    Uncovered,
    decode,
    encode,
)
from krepro.errors import FormatError
from krepro.formats import loading
from krepro.model.workspace import Workspace
from krepro.numerics.cache_keys import early_failure_key, result_key
from krepro.numerics.subjects import Subject
from krepro.storage.files import cache_folder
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


@dataclass(frozen=True)
class Run:
    """The result of running one object on one engine."""

    subject: Subject
    engine: Engine
    outcome: NumericsOutcome
    is_cached: bool = False


def load_cached_run(workspace: Workspace, subject: Subject) -> Run | None:
    """Return an object's cached run on the CPU, or None if there is none or its inputs changed."""
    cache = Cache(cache_folder())
    content = cache.get("numerics", result_key(subject))
    if content is not None:
        outcome: CasesRun | Uncovered = decode(content)
        if not workspace.changes(outcome.observation.inputs):
            return Run(subject, Engine.MACHINE, outcome, is_cached=True)
    content = cache.get("numerics", early_failure_key(workspace, subject))
    if not content:
        return None
    return Run(subject, Engine.MACHINE, decode(content), is_cached=True)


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
    for subject in subjects:
        cached = load_cached_run(workspace, subject)
        if cached and _is_reusable(cached.outcome):
            yield cached
        else:
            pending.append(subject)
    if not pending:
        return

    # Another commit's confined code is not trusted, so what it reports must not get into the cache.
    cache = Cache(None if sandbox and not workspace.is_current else cache_folder())
    settings = numerics_tools.find_machine_engine_tools(workspace)
    prepare_check = functools.partial(_prepare_machine_check, workspace, settings)
    with scratch_worker(workspace.root) as default_worker:
        worker = replace(default_worker, engine=settings, confined_to=sandbox)
        for run in run_in_batches(worker, Engine.MACHINE, pending, prepare_check, jobs):
            _store_run(cache, workspace, run)
            yield run


def needs_a_run(workspace: Workspace, subject: Subject) -> bool:
    """Return whether `run_on_cpu` would run an object, and not take its result from the cache."""
    cached = load_cached_run(workspace, subject)
    return not (cached and _is_reusable(cached.outcome))


def store_run(workspace: Workspace, run: Run) -> None:
    """Put a run on the CPU that another machine made into this machine's cache."""
    _store_run(Cache(cache_folder()), workspace, run)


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


def _is_reusable(outcome: NumericsOutcome) -> bool:
    """Return whether a cached outcome spares a new run, which a failure does not."""
    return isinstance(outcome, Uncovered) or (isinstance(outcome, CasesRun) and outcome.has_passed)


def _store_run(cache: Cache, workspace: Workspace, run: Run) -> None:
    """Put a run into the cache, unless some of its inputs may have gone unobserved."""
    subject, outcome = run.subject, run.outcome
    if isinstance(outcome, CasesRun | Uncovered) and outcome.observation.gap is None:
        subject.task.setup.toolchain.require_packages(outcome.observation.packages)
        cache.put("numerics", result_key(subject), encode(outcome))

    # An empty entry erases the early failure of a previous run.
    has_failed_early = isinstance(outcome, CannotRun | Failed) and outcome != NOT_PULLED
    entry = encode(outcome) if has_failed_early else b""
    cache.put("numerics", early_failure_key(workspace, subject), entry)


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
