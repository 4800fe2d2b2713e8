"""Start a worker in a toolchain's environment, and collect its answers."""

import contextlib
import errno
import os
import pickle
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from krepro import bundled
from krepro.common.answers import Compiled, Done, Failed, NumericsAnswer, Reply, Skipped, decode
from krepro.common.orders import EngineOrder, Group, NumericsCheck, Order, Question, Row
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.storage.files import read_if_present
from krepro.toolchain.setup import Setup

_LAUNCHER = bundled.PACKAGE / "worker/launch.py"
_WITH_NO_SOURCE = "krepro.worker.adapters.prebuilt:PrebuiltAdapter"
# All that a compile sees of the environment, besides what its op declares.
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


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
    """Where and how tasks run. Each call starts a process for each toolchain and producer."""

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
        self.scratch.mkdir(parents=True, exist_ok=True)
        for share in by_process.values():
            with tempfile.TemporaryDirectory(
                dir=self.scratch.resolve(), ignore_cleanup_errors=True
            ) as scratch:
                yield from self._serve(self._order(action, share, scratch), share)

    def _order(self, action: str, tasks: list[Task], scratch: str) -> Order:
        questions: dict[Folder, list[Question]] = {}
        examples = {}
        for number, task in enumerate(tasks):
            log = f"{scratch}/{number}.log"
            question = Question(number, task.row, log, task.stored_ir, task.check, task.listings)
            questions.setdefault(task.folder, []).append(question)
            examples[task.folder] = task
        return Order(
            adapter=tasks[0].setup.op.producer.adapter or _WITH_NO_SOURCE,
            action=action,
            root=str(self.root),
            scratch=scratch,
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

    def _serve(self, order: Order, tasks: list[Task]) -> Iterator[tuple[Task, object]]:
        setup = tasks[0].setup
        scratch = Path(order.scratch)
        pending = dict(enumerate(tasks))
        with self._started(setup.toolchain.python, order) as lines:
            for line in lines:
                if not line.endswith(b"\n"):  # the worker died as it wrote
                    continue
                reply: Reply = decode(line)
                if reply.number in pending:
                    if self.terminal is not None:
                        with open(self.terminal, "w", closefd=False) as terminal:
                            terminal.write(_log_of(reply, scratch))
                    yield pending.pop(reply.number), _with_output(reply, scratch)
        if pending:
            said = (scratch / "server.log").read_text(errors="replace").strip().splitlines()
            unknown = "it was killed" if self.terminal is None else "see what it printed"
            cause = said[-1] if said else unknown
            if shutil.disk_usage(scratch).free < 1 << 20:  # which its log then seldom says
                cause = f"{scratch}: {os.strerror(errno.ENOSPC)}"
            raise KreproError(
                f"the {setup.recipe.producer} worker of {setup.toolchain.folder} stopped early: {cause}"
            )

    @contextlib.contextmanager
    def _started(self, python: Path, order: Order) -> Iterator[Iterable[bytes]]:
        """The lines that a new worker prints. It is ended if they are not read to the last."""
        scratch = Path(order.scratch)
        (scratch / "order").write_bytes(pickle.dumps(order, protocol=5))
        own_folders = {"HOME": order.scratch, "TMPDIR": order.scratch}
        is_in_the_background = self.terminal is None
        reader, writer = os.pipe()
        arguments = [str(os.getpid()), str(scratch / "order"), str(writer)]
        with open(reader, "rb") as replies:
            with open(writer, "wb"), (scratch / "server.log").open("w") as log:
                server = subprocess.Popen(
                    [python, "-B", "-P", "-s", _LAUNCHER, *arguments],
                    stdin=subprocess.DEVNULL if is_in_the_background else None,
                    stdout=log if is_in_the_background else self.terminal,
                    stderr=log if is_in_the_background else None,
                    pass_fds=[writer],
                    cwd=self.root,
                    env={**own_folders, **_ENVIRONMENT, **_library_path(), **self.environment},
                    umask=self.umask,
                    # Ctrl-C then reaches it through us, so it can end its children.
                    start_new_session=is_in_the_background,
                )
            with server:
                try:
                    yield replies
                finally:
                    server.terminate()


def _with_output(reply: Reply, scratch: Path) -> object:
    if not isinstance(reply.answer, Failed):
        return reply.answer
    return replace(reply.answer, output=_log_of(reply, scratch))


def _log_of(reply: Reply, scratch: Path) -> str:
    return (read_if_present(scratch / f"{reply.log_number:d}.log") or b"").decode(errors="replace")


def _library_path() -> dict[str, str]:
    """Where the host's Python finds its shared library. A relative entry would be the workspace."""
    entries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    absolute = [entry for entry in entries if entry.startswith("/")]
    return {"LD_LIBRARY_PATH": ":".join(absolute)} if absolute else {}


@contextlib.contextmanager
def scratch_worker(root: Path) -> Iterator[Worker]:
    """A worker that uses no cache and leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch), cache=None)
