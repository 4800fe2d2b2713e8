"""Start a worker in a toolchain's environment, and collect its answers."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from krepro.common.answers import Compiled, Done, Failed, NumericsAnswer, Skipped
from krepro.common.orders import EngineOrder, Group, NumericsCheck, Order, Question, Row
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.storage.files import read_if_present
from krepro.toolchain.server import Server
from krepro.toolchain.setup import Setup

_WITH_NO_SOURCE = "krepro.worker.adapters.prebuilt:PrebuiltAdapter"


@dataclass(frozen=True, eq=False)
class Task:
    """One object for a worker to vet, compile or check."""

    folder: Folder
    name: str
    row: Row
    setup: Setup
    stored_ir: str | None = None  # the digest of an IR for which the stored object will do
    check: NumericsCheck | None = None
    listings: tuple[str, ...] = ()
    may_be_skipped: bool = False  # if its op's predicate refuses it

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.name}"


@dataclass(frozen=True)
class Worker:
    """Where and how tasks run. It takes a process for each toolchain and producer."""

    root: Path
    scratch: Path
    cache: Path | None
    environment: Mapping[str, str] = field(default_factory=dict)
    umask: int = -1
    is_observed: bool = True  # the benchmark compares with a worker that is not
    is_confined: bool = False  # to writing in `scratch` and `root`, and with no TCP
    terminal: int | None = None  # the descriptor that it prints to, if it runs in the foreground
    debugs_errors: bool = False
    engine: EngineOrder = field(default_factory=EngineOrder)
    idle: dict[tuple[Path, str], Server] | None = None  # by Python and producer

    @contextlib.contextmanager
    def kept_running(self) -> Iterator["Worker"]:
        """One whose processes stay for its next call. It is for this thread alone."""
        idle: dict[tuple[Path, str], Server] = {}
        try:
            yield replace(self, idle=idle)
        finally:
            for server in idle.values():
                server.close()

    def vet(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Done | Failed]]:
        return self._run("krepro.worker.actions:Vet", tasks)

    def compile(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Compiled | Skipped | Failed]]:
        return self._run("krepro.worker.actions:Compile", tasks)

    def check_numerics(
        self, action: str, tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, NumericsAnswer]]:
        return self._run(f"krepro.numerics.actions:{action}", tasks)

    def _run(self, action: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        by_process: dict[tuple[Path, str], list[Task]] = {}
        for task in tasks:
            key = (task.setup.toolchain.python, task.setup.recipe.producer)
            by_process.setdefault(key, []).append(task)
        for key, share in by_process.items():
            with contextlib.ExitStack() as stack:
                server = self.idle.pop(key, None) if self.idle else None
                server = server or Server(
                    key[0], self.root, self.scratch, self.environment, self.umask, self.terminal
                )
                stack.callback(server.close)
                yield from self._serve(server, action, share)
                if self.idle is not None:
                    self.idle[key] = server
                    stack.pop_all()

    def _order(self, server: Server, action: str, tasks: dict[int, Task]) -> Order:
        questions: dict[Folder, list[Question]] = {}
        examples = {}
        for number, task in tasks.items():
            log = str(server.log_of(number))
            question = Question(number, task.row, log, task.stored_ir, task.check, task.listings)
            questions.setdefault(task.folder, []).append(question)
            examples[task.folder] = task
        producer = next(iter(tasks.values())).setup.op.producer
        return Order(
            adapter=producer.adapter or _WITH_NO_SOURCE,
            action=action,
            root=str(self.root),
            scratch=str(server.scratch),
            cache=str(self.cache) if self.cache else None,
            is_observed=self.is_observed,
            is_confined=self.is_confined,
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
            settings=setup.recipe.settings,
            libraries=setup.libraries,
            options=setup.op.options(),
            identity=setup.recipe.compiler_identity,
            repository=str(setup.repository),
            outputs=setup.outputs,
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
    """A worker that uses no cache and leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch), cache=None)
