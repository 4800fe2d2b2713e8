"""Vet rows and compile objects. Nothing here touches a tracked folder."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from krepro.common.answers import Compiled, Failed, Skipped
from krepro.common.cache import Cache
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject, SkippedRow
from krepro.model.workspace import Workspace
from krepro.regen import object_cache, pins
from krepro.regen.check_object import examine
from krepro.regen.failure_logs import log_of
from krepro.regen.plan import Plan
from krepro.regen.stable_answers import verified_answers
from krepro.storage.files import list_files, write_atomically
from krepro.toolchain.client import Task, Worker
from krepro.toolchain.setup import require_unchanged


@dataclass(frozen=True)
class Made:
    """An object that is ready to be recorded."""

    folder: Folder
    built: BuiltObject
    code: bytes
    is_generated: bool  # it was compiled just now, and did not come from the cache
    warnings: Sequence[str]

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.built.name}"


@dataclass(frozen=True)
class Failure:
    """An object that could not be made."""

    folder: Folder
    name: str
    place: str  # the file and line of its row
    cause: str
    log: str

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.name}"


@dataclass(frozen=True)
class Skip:
    """A row that the predicate refused, in an op that goes on without such rows."""

    folder: Folder
    row: SkippedRow

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.row.name}"


Result = Made | Skip | Failure


class Compilation:
    """Turns a plan's tasks into objects, from the cache where it can and else by a worker."""

    def __init__(self, workspace: Workspace, plan: Plan, worker: Worker, cache: Cache) -> None:
        self._workspace = workspace
        self._cache = cache
        self._worker = worker
        self._plans = {each.folder: each for each in plan.folders}
        self._instances = {
            (folder, instance.name): instance
            for folder, each in self._plans.items()
            for instance in each.op.instances_for(folder.target)
        }

    def validate(self, tasks: Sequence[Task]) -> list[Failure]:
        """Refuse a changed toolchain, and any row that its own op refuses, before all compiles."""
        with ThreadPoolExecutor(1) as pool:
            hashing = pool.submit(require_unchanged, [task.setup for task in tasks])
            try:
                unknown = [task for task in tasks if self._recall(task) is None]
                answers = list(self._worker.validate(unknown))
            finally:
                hashing.result()  # the better explanation of whatever else went wrong
        return [
            self._failure(task, answer) for task, answer in answers if isinstance(answer, Failed)
        ]

    def compile(self, tasks: Sequence[Task]) -> Iterator[Result]:
        unknown = []
        for task in tasks:
            if recalled := self._recall(task):
                yield self._choose(task, recalled, is_generated=False)
            else:
                unknown.append(task)
        for task, answer in verified_answers(self._worker, unknown):
            yield self._accept(task, answer)

    def _recall(self, task: Task) -> Compiled | None:
        planned = self._plans[task.folder]
        if planned.is_fresh or task.name in planned.state.data.unfit:
            return None
        return object_cache.recall(self._cache, self._workspace, task)

    def _accept(self, task: Task, answer: Compiled | Skipped | Failed) -> Result:
        if isinstance(answer, Failed):
            return self._failure(task, answer)
        if isinstance(answer, Skipped):
            row = self._instances[task.folder, task.name].as_written
            seen = answer.observation
            return Skip(
                task.folder, SkippedRow(task.name, row, answer.reason, seen.inputs, seen.gap)
            )
        object_cache.remember(self._cache, task, answer)
        return self._choose(task, answer, is_generated=True)

    def _choose(self, task: Task, answer: Compiled, *, is_generated: bool) -> Made | Failure:
        """Take the compiled bytes, or else the pinned ones if their sources are still the same."""
        op, folder = self._plans[task.folder].op, task.folder
        instance = self._instances[folder, task.name]
        code = answer.code
        built = examine(op, folder.target, instance, answer, code)
        pin = op.pins.get((folder.target, task.name))
        if (
            isinstance(built, BuiltObject)
            and pin is not None
            and pin.sha256 != built.sha256
            and pins.still_holds(self._workspace, op, folder, task.setup.recipe, built)
        ):
            code = pins.stored_bytes(self._workspace, op, folder, task.name)
            built = examine(op, folder.target, instance, answer, code)
        if isinstance(built, Failed):
            return self._failure(task, built)
        return Made(folder, built, code, is_generated, answer.observation.warnings)

    def _failure(self, task: Task, failed: Failed) -> Failure:
        place = self._instances[task.folder, task.name].place
        cause = f"refused: {failed.cause}" if failed.is_refusal else failed.cause
        for name in list_files(self._workspace.root / task.folder.path):
            if f"{task.folder.target}/{name}" in cause and "target's folder" not in cause:
                cause += (
                    f"; a compile does not see into a target's folder, so move {name} out of it"
                )
        log = log_of(task.label)
        head = f"object: {task.label}\nrow: {task.row.values} at {place}\ncause: {cause}\n\n"
        write_atomically(self._workspace.root / log, (head + failed.output).encode())
        return Failure(task.folder, task.name, place, cause, log)
