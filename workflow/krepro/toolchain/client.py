"""Start a worker in a toolchain's environment, and collect its answers."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from krepro.common.answers import Compiled, Done, Failed, NumericsAnswer, Skipped
from krepro.common.orders import EngineOrder, Group, NumericsCheck, Order, Question, Row
from krepro.common.quirks import Quirk, Quirks
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.storage.files import read_if_present
from krepro.toolchain import libraries
from krepro.toolchain.server import Server
from krepro.toolchain.setup import Setup

_WITH_NO_SOURCE = "krepro.worker.adapters.prebuilt:PrebuiltAdapter"


class _ServerKey(NamedTuple):
    python: Path
    producer: str
    environment: tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Task:
    """One object for a worker to vet, compile or check."""

    folder: Folder
    name: str
    row: Row
    setup: Setup
    check: NumericsCheck | None = None
    listings: tuple[str, ...] = ()
    may_be_skipped: bool = False  # if its op's predicate refuses it

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.name}"

    @property
    def server_key(self) -> "_ServerKey":
        """Tasks with the same key can share a worker, which imports its compiler once."""
        setup = self.setup
        variables = setup.op.settings.get("environment", {})
        if Quirk.DROPPED_SETTINGS in self.row.quirks:
            variables = {}
        return _ServerKey(setup.toolchain.python, setup.recipe.producer, tuple(variables.items()))


@dataclass(frozen=True)
class Worker:
    """Where and how tasks run. It takes a process for each toolchain, producer and environment."""

    root: Path
    scratch: Path
    environment: Mapping[str, str] = field(default_factory=dict)
    umask: int = 0o022
    is_observed: bool = True  # the benchmark compares with a worker that is not
    confined_to: Path | None = (
        None  # a folder around `root`, if it may read nothing else of the user's
    )
    terminal: int | None = None  # the descriptor that it prints to, if it runs in the foreground
    debugs_errors: bool = False
    engine: EngineOrder = field(default_factory=EngineOrder)
    idle: dict[_ServerKey, Server] | None = None

    @contextlib.contextmanager
    def kept_running(self) -> Iterator["Worker"]:
        """One whose processes stay for its next call. It is for this thread alone."""
        idle: dict[_ServerKey, Server] = {}
        try:
            yield replace(self, idle=idle)
        finally:
            for server in idle.values():
                server.close()

    def validate(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Done | Failed]]:
        return self._run("krepro.worker.actions:Validate", tasks)

    def compile(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Compiled | Skipped | Failed]]:
        return self._run("krepro.worker.actions:Compile", tasks)

    def check_numerics(
        self, action: str, tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, NumericsAnswer]]:
        return self._run(f"krepro.engines.actions:{action}", tasks)

    def _run(self, action: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        by_process: dict[_ServerKey, list[Task]] = {}
        for task in tasks:
            by_process.setdefault(task.server_key, []).append(task)
        for key, share in by_process.items():
            with contextlib.ExitStack() as stack:
                server = self.idle.pop(key, None) if self.idle else None
                server = server or Server(
                    key.python,
                    self.root,
                    self.scratch,
                    self.environment,
                    self.umask,
                    self.terminal,
                    readable=self._readable_for(share),
                )
                stack.callback(server.close)
                yield from self._serve(server, action, share)
                if self.idle is not None:
                    self.idle[key] = server
                    stack.pop_all()

    def _readable_for(self, tasks: Sequence[Task]) -> list[str] | None:
        if self.confined_to is None:
            return None
        setups = {task.folder: task.setup for task in tasks}.values()
        paths = {str(self.confined_to), *(str(setup.toolchain.folder) for setup in setups)}
        for library in {path for setup in setups for path in setup.libraries.values()}:
            paths.update(libraries.places_of(Path(library)))
        if self.engine.library:
            paths.add(str(Path(self.engine.library).parent))
        paths.update(filter(None, [self.engine.cache, self.engine.spare_zig]))
        return sorted(paths)

    def _order(self, server: Server, action: str, tasks: dict[int, Task]) -> Order:
        questions: dict[tuple[Folder, Quirks], list[Question]] = {}
        examples = {}
        for number, task in tasks.items():
            log = str(server.log_of(number))
            question = Question(number, task.row, log, task.check, task.listings)
            questions.setdefault((task.folder, task.row.quirks), []).append(question)
            examples[task.folder, task.row.quirks] = task
        first = next(iter(tasks.values()))
        return Order(
            adapter=first.setup.op.producer.adapter or _WITH_NO_SOURCE,
            action=action,
            root=str(self.root),
            scratch=str(server.scratch),
            environment=dict(first.server_key.environment),
            is_observed=self.is_observed,
            sandbox=server.sandbox,
            is_in_the_foreground=self.terminal is not None,
            debugs_errors=self.debugs_errors,
            engine=self.engine,
            groups=tuple(self._group(examples[each], questions[each]) for each in questions),
        )

    def _group(self, task: Task, questions: list[Question]) -> Group:
        folder, setup = task.folder, task.setup
        return Group(
            op_folder=str(self.root / folder.op_path),
            target=folder.target,
            chip=TARGETS[folder.target].members[0],
            recipe_version=setup.recipe.version,
            quirks=task.row.quirks,
            settings=setup.op.settings,
            libraries=setup.libraries,
            options=setup.op.options(),
            identity=setup.recipe.compiler_identity,
            repository=str(setup.repository),
            outputs=setup.outputs,
            unpinned_packages=setup.toolchain.unpinned_packages,
            unhashed_packages=setup.op.producer.unused_packages,
            limits=setup.op.limits,
            skips_refused_rows=task.may_be_skipped,
            questions=tuple(questions),
        )

    def _serve(
        self, server: Server, action: str, tasks: list[Task]
    ) -> Iterator[tuple[Task, object]]:
        pending = dict(zip(server.new_numbers(len(tasks)), tasks, strict=True))
        for reply in server.replies_to(self._order(server, action, pending)):
            if reply.number not in pending:
                continue
            answer = reply.answer
            if self.terminal is not None or isinstance(answer, Failed):
                output = (read_if_present(server.log_of(reply.log_number)) or b"").decode(
                    errors="replace"
                )
                if self.terminal is not None:
                    with open(self.terminal, "w", closefd=False) as terminal:
                        terminal.write(output)
                if isinstance(answer, Failed):
                    answer = replace(answer, output=output)
            yield pending.pop(reply.number), answer
        if pending:
            setup = tasks[0].setup
            raise KreproError(
                f"the {setup.recipe.producer} worker of {setup.toolchain.folder} stopped early: "
                f"{server.cause_of_death()}"
            )


@contextlib.contextmanager
def scratch_worker(root: Path) -> Iterator[Worker]:
    """A worker that leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch))
