"""Validate rows and compile objects. Nothing here changes a tracked folder."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from krepro.common.cache import Cache
from krepro.common.responses import Compiled, Failed, Skipped
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.workspace import Workspace
from krepro.regen import object_cache, pins
from krepro.regen.check_object import check_object
from krepro.regen.failure_logs import object_log_path
from krepro.regen.plan import Plan
from krepro.regen.stability import compile_verified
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

    def __init__(self, workspace: Workspace, plan: Plan, worker: Worker, cache: Cache) -> None:
        self._workspace = workspace
        self._cache = cache
        self._worker = worker
        self._folder_plans = {folder_plan.folder: folder_plan for folder_plan in plan.folders}
        self._instances = {}
        for folder, folder_plan in self._folder_plans.items():
            for instance in folder_plan.op.instances_for(folder.target):
                self._instances[folder, instance.name] = instance

    def validate(self, tasks: Sequence[Task]) -> list[Failure]:
        """Return a failure for each uncached row that its op refuses, without compiling any.

        The toolchain is hashed at the same time, and a changed toolchain raises an error.
        """
        with ThreadPoolExecutor(1) as pool:
            toolchain_check = pool.submit(require_unchanged, [task.setup for task in tasks])
            try:
                uncached = [task for task in tasks if self._look_up(task) is None]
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
        for task in tasks:
            if cached := self._look_up(task):
                yield self._accept_object(task, cached, is_cached=True)
            else:
                uncached.append(task)
        for task, outcome in compile_verified(self._worker, uncached):
            yield self._accept_outcome(task, outcome)

    def _look_up(self, task: Task) -> Compiled | None:
        """Return a task's cached outcome, or None if there is none or the cache must not be used."""
        folder_plan = self._folder_plans[task.folder]
        if folder_plan.is_fresh or task.name in folder_plan.state.data.unfit:
            return None
        return object_cache.look_up(self._cache, self._workspace, task)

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
        object_cache.store(self._cache, task, outcome)
        return self._accept_object(task, outcome, is_cached=False)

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
