"""Vet rows and compile objects. Nothing here touches a tracked folder."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from krepro.common.answers import Compiled, Failed
from krepro.common.cache import Cache, code_key
from krepro.common.digests import sha256
from krepro.errors import FormatError
from krepro.formats import code_object
from krepro.model.folder import Folder
from krepro.model.lock import BuiltObject
from krepro.model.workspace import Workspace
from krepro.operations.regenerate import memo, pins
from krepro.operations.regenerate.plan import Plan
from krepro.storage.files import list_files, write_atomically
from krepro.toolchain.client import Task, Worker
from krepro.toolchain.setup import require_unchanged


@dataclass(frozen=True)
class Made:
    """An object that is ready to be recorded."""

    folder: Folder
    built: BuiltObject
    code: bytes
    is_generated: bool  # code generation ran, and neither a cache nor the folder served it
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


class Compilation:
    """Turns a plan's tasks into objects, from the cache where it can and else by a worker."""

    def __init__(self, workspace: Workspace, plan: Plan, scratch: Path, cache: Path) -> None:
        self._workspace = workspace
        self._cache = Cache(cache)
        self._worker = Worker(workspace.root, scratch, cache)
        self._fresh_worker = Worker(workspace.root, scratch, cache=None)
        self._plans = {each.folder: each for each in plan.folders}
        self._instances = {
            (folder, instance.name): instance
            for folder, each in self._plans.items()
            for instance in each.op.instances_for(folder.target)
        }

    def vet(self, tasks: Sequence[Task]) -> list[Failure]:
        """Refuse a changed toolchain, and any row that its own op refuses, before all compiles."""
        with ThreadPoolExecutor(1) as pool:
            hashing = pool.submit(require_unchanged, [task.setup for task in tasks])
            try:
                unknown = [task for task in tasks if self._recall(task) is None]
                answers = list(self._worker.vet(unknown))
            finally:
                hashing.result()  # the better explanation of whatever else went wrong
        return [
            self._failure(task, answer) for task, answer in answers if isinstance(answer, Failed)
        ]

    def compile(self, tasks: Sequence[Task]) -> Iterator[Made | Failure]:
        fresh = []
        unknown = []
        for task in tasks:
            if self._plans[task.folder].is_fresh:
                fresh.append(task)
            elif recalled := self._recall(task):
                yield self._choose(task, recalled)
            else:
                unknown.append(task)
        for task, answer in self._worker.compile(unknown):
            yield self._accept(task, answer)
        for task, answer in self._fresh_worker.compile(fresh):
            yield self._accept(task, answer)

    def _recall(self, task: Task) -> Compiled | None:
        planned = self._plans[task.folder]
        if planned.is_fresh or task.name in planned.state.data.unfit:
            return None
        return memo.recall(self._cache, self._workspace, task)

    def _accept(self, task: Task, answer: Compiled | Failed) -> Made | Failure:
        if isinstance(answer, Failed):
            return self._failure(task, answer)
        if answer.observation.gap is None:
            if self._plans[task.folder].is_fresh and answer.code is not None:
                self._cache.put("code", code_key(answer.ir_sha256), answer.code)
            memo.remember(self._cache, task, answer)
        return self._choose(task, answer)

    def _choose(self, task: Task, answer: Compiled) -> Made | Failure:
        """The stored or the pinned bytes stay, if they are those of the same sources."""
        planned = self._plans[task.folder]
        code = answer.code
        stored = planned.reusable.get(task.name)
        has_same_ir = stored is not None and stored.ir_sha256 == answer.ir_sha256
        if stored and has_same_ir and (code is None or answer.observation.gap is None):
            code = planned.stored_bytes(self._workspace, stored)
        assert code is not None
        made = self._examine(task, answer, code)

        pin = planned.op.pins.get((task.folder.target, task.name))
        if isinstance(made, Failure) or pin is None or pin.sha256 == made.built.sha256:
            return made
        if not pins.still_holds(
            self._workspace, planned.op, task.folder, task.setup.recipe, made.built
        ):
            return made
        pinned = pins.stored_bytes(self._workspace, planned.op, task.folder, task.name)
        return self._examine(task, answer, pinned)

    def _examine(self, task: Task, answer: Compiled, code: bytes) -> Made | Failure:
        """Hold an object to its op's contract."""
        op = self._plans[task.folder].op
        contract = op.contract
        try:
            parsed = code_object.read(code)
        except FormatError as error:
            return self._failure(task, Failed(f"the compiler's output {error}"))
        if breaches := list(contract.breaches(parsed, task.folder.target, answer.symbol)):
            return self._failure(task, Failed("; ".join(breaches)))
        instance = self._instances[task.folder, task.name]
        built = BuiltObject(
            name=instance.name,
            file=instance.file,
            sha256=sha256(code),
            size=len(code),
            priority=instance.priority,
            row=answer.row,
            spec=answer.spec,
            ir_sha256=answer.ir_sha256,
            inputs=answer.observation.inputs,
            kernels=contract.ordered_kernels(parsed, answer.symbol),
            gap=answer.observation.gap,
            features=parsed.features,
            definitions=answer.definitions if op.producer.binds_spec else None,
        )
        return Made(task.folder, built, code, answer.is_generated, answer.observation.warnings)

    def _failure(self, task: Task, failed: Failed) -> Failure:
        place = self._instances[task.folder, task.name].place
        cause = f"refused: {failed.cause}" if failed.is_refusal else failed.cause
        for name in list_files(self._workspace.root / task.folder.path):
            if f"{task.folder.target}/{name}" in cause and "target's folder" not in cause:
                cause += (
                    f"; a compile does not see into a target's folder, so move {name} out of it"
                )
        log = f"build/logs/{task.label}.log"
        head = f"object: {task.label}\nrow: {task.row.values} at {place}\ncause: {cause}\n\n"
        write_atomically(self._workspace.root / log, (head + failed.output).encode())
        return Failure(task.folder, task.name, place, cause, log)
