"""Validate rows and compile objects. Nothing here changes a tracked folder."""

import copy
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from krepro.common.digests import sha256
from krepro.common.responses import Compiled, Failed, Skipped
from krepro.formats import code_object
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.repairs import command
from krepro.model.workspace import Workspace
from krepro.regen import object_cache, pins
from krepro.regen.check_object import check_object
from krepro.regen.failure_logs import object_log_path
from krepro.regen.plan import Plan
from krepro.regen.stability import compile_verified
from krepro.storage.cache.results import Query, ResultCache, WrongEntryError
from krepro.storage.files import list_files, write_atomically
from krepro.toolchain.client import Task, Worker
from krepro.toolchain.setup import require_unchanged


@dataclass(frozen=True)
class ReadyObject:
    """An object that is ready to be recorded."""

    folder: Folder
    built: BuiltObject
    code: bytes
    is_cached: bool  # whether it came from the cache, and not from a compile in this run
    warnings: Sequence[str]

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.built.name}"


@dataclass(frozen=True)
class Failure:
    """An object that could not be built."""

    folder: Folder
    name: str
    place: str  # the file and line of its row
    cause: str
    log: str  # the path of the file with the details

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.name}"


@dataclass(frozen=True)
class Skip:
    """A row that the predicate refused, in an op that sets `skip_refused`."""

    folder: Folder
    row: SkippedRow

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.row.name}"


Result = ReadyObject | Skip | Failure


class Compilation:
    """Builds the objects of a plan's tasks, from the cache if possible and otherwise in a worker."""

    def __init__(
        self, workspace: Workspace, plan: Plan, worker: Worker, cache: ResultCache
    ) -> None:
        # The labels of the tasks that `validate` found in no cache. They are not looked up again.
        self.uncached: set[str] = set()
        self._workspace = workspace
        self._cache = cache
        self._worker = worker
        self._folder_plans = {folder_plan.folder: folder_plan for folder_plan in plan.folders}
        self._instances = {}
        for folder, folder_plan in self._folder_plans.items():
            for instance in folder_plan.op.instances_for(folder.target):
                self._instances[folder, instance.name] = instance

    def with_worker(self, worker: Worker) -> "Compilation":
        """Return a copy for another thread, which shares this compilation's tables of rows."""
        other = copy.copy(self)
        other._worker = worker
        return other

    def validate(self, tasks: Sequence[Task]) -> list[Failure]:
        """Return a failure for each uncached row that its op refuses, without compiling any.

        The toolchain is hashed at the same time, and a changed toolchain raises an error.
        """
        with ThreadPoolExecutor(1) as pool:
            toolchain_check = pool.submit(require_unchanged, [task.setup for task in tasks])
            try:
                found = self._look_up(tasks, is_counted=True)
                uncached = [task for task, cached in found if cached is None]
                self.uncached = {task.label for task in uncached}
                outcomes = list(self._worker.validate(uncached))
            finally:
                # A changed toolchain is the better explanation of any other error, so it wins.
                toolchain_check.result()
        failures = []
        for task, outcome in outcomes:
            if isinstance(outcome, Failed):
                failures.append(self._log_failure(task, outcome))
        return failures

    def compile(self, tasks: Sequence[Task]) -> Iterator[Result]:
        """Yield each task's result: first the cached objects, and then the compiled ones."""
        uncached = []
        for task, cached in self._look_up(tasks, is_counted=False):
            if cached:
                yield self._accept_object(task, cached, is_cached=True)
            else:
                uncached.append(task)
        for task, outcome in compile_verified(self._worker, uncached):
            yield self._accept_outcome(task, outcome)

    def _look_up(
        self, tasks: Sequence[Task], *, is_counted: bool
    ) -> Iterator[tuple[Task, Compiled | None]]:
        """Yield each task with its cached outcome, or with None."""
        queries = ((task, self._query_for(task)) for task in tasks)
        return self._cache.find_all(queries, is_counted=is_counted)

    def _query_for(self, task: Task) -> Query[Compiled] | None:
        """Return the query for a task's outcome, or None if the cache must not be used."""
        folder_plan = self._folder_plans[task.folder]
        is_distrusted = folder_plan.is_fresh or task.name in folder_plan.state.data.unfit
        if is_distrusted or task.label in self.uncached:
            return None
        accepts = functools.partial(self._accepts_shared, task)
        return object_cache.query_for(self._workspace, task, accepts)

    def _accepts_shared(self, task: Task, compiled: Compiled) -> bool:
        """Return whether another machine's object may stand in for a compile. Raise if it is wrong.

        An object that fails a check is compiled here, so that only a real compile fails a build.
        """
        folder_plan = self._folder_plans[task.folder]
        op, target = folder_plan.op, task.folder.target
        recorded = folder_plan.state.current.get(task.name)
        if (
            recorded
            and recorded.sha256 != sha256(compiled.code)
            and not (recorded.is_in_doubt or recorded.is_kept or op.is_pinned(target, recorded))
        ):
            audit = command("krepro", "audit", "--rebuild", "all", "--ops", task.folder.op_name)
            raise WrongEntryError(
                f"has another {task.label} than its lock records, which was ignored; run `{audit}`"
            )
        instance = self._instances[task.folder, task.name]
        if isinstance(check_object(op, target, instance, compiled, compiled.code), Failed):
            code_object.read(compiled.code)  # This raises if the entry is at fault, and not the op.
            return False
        return True

    def _accept_outcome(self, task: Task, outcome: Compiled | Skipped | Failed) -> Result:
        """Convert a worker's outcome to a result, and store a compiled object in the cache."""
        if isinstance(outcome, Failed):
            return self._log_failure(task, outcome)
        if isinstance(outcome, Skipped):
            row = self._instances[task.folder, task.name].as_written
            observation = outcome.observation
            skipped = SkippedRow(
                task.name, row, outcome.reason, observation.inputs, observation.gap
            )
            return Skip(task.folder, skipped)
        result = self._accept_object(task, outcome, is_cached=False)
        has_passed = isinstance(result, ReadyObject)
        object_cache.store(self._cache, self._workspace, task, outcome, has_passed=has_passed)
        return result

    def _accept_object(
        self, task: Task, outcome: Compiled, *, is_cached: bool
    ) -> ReadyObject | Failure:
        """Check a compiled object, and return it ready to be recorded.

        If the object is pinned and its sources are unchanged, the pinned bytes take its place.
        """
        folder = task.folder
        op = self._folder_plans[folder].op
        instance = self._instances[folder, task.name]
        code = outcome.code
        built = check_object(op, folder.target, instance, outcome, code)
        pin = op.pins.get((folder.target, task.name))
        if (
            isinstance(built, BuiltObject)
            and pin is not None
            and pin.sha256 != built.sha256
            and pins.pin_still_holds(self._workspace, op, folder, task.setup.recipe, built)
        ):
            code = pins.read_pinned_object(self._workspace, op, folder, task.name)
            built = check_object(op, folder.target, instance, outcome, code)
        if isinstance(built, Failed):
            return self._log_failure(task, built)
        return ReadyObject(folder, built, code, is_cached, outcome.observation.warnings)

    def _log_failure(self, task: Task, failed: Failed) -> Failure:
        """Write a failed task's log file, and return the failure."""
        place = self._instances[task.folder, task.name].place
        cause = f"refused: {failed.cause}" if failed.is_refusal else failed.cause
        may_name_a_file = f"{task.folder.target}/" in cause  # Listing a large folder is slow.
        for name in list_files(self._workspace.root / task.folder.path) if may_name_a_file else ():
            if f"{task.folder.target}/{name}" in cause and "target's folder" not in cause:
                cause += (
                    f"; a compile does not see into a target's folder, so move {name} out of it"
                )
        log = object_log_path(task.label)
        header = f"object: {task.label}\nrow: {task.row.values} at {place}\ncause: {cause}\n\n"
        write_atomically(self._workspace.root / log, (header + failed.output).encode())
        return Failure(task.folder, task.name, place, cause, log)
