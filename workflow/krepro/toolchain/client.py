"""Send tasks to workers that run in a toolchain's environment, and collect their outcomes."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from krepro.common.quirks import Quirk, Quirks
from krepro.common.requests import (
    BatchRequest,
    EngineSettings,
    NumericsCheck,
    Request,
    RequestGroup,
    Row,
)
from krepro.common.responses import Compiled, Done, Failed, NumericsOutcome, Response, Skipped
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.storage.files import read_if_present
from krepro.toolchain import libraries
from krepro.toolchain.server import Server
from krepro.toolchain.setup import Setup

# Objects without a source have no adapter of their own, but the numerics check needs one.
_PREBUILT_ADAPTER = "krepro.worker.adapters.prebuilt:PrebuiltAdapter"
_MOST_IDLE_PROCESSES = 3  # Each one holds a compiler in memory.


class _ServerKey(NamedTuple):
    """The properties in which tasks must agree to share a worker process."""

    python: Path
    producer: str
    environment: tuple[tuple[str, str], ...]


@dataclass(frozen=True, eq=False)
class Task:
    """One object for a worker to validate, compile or check."""

    folder: Folder
    name: str
    row: Row
    setup: Setup
    check: NumericsCheck | None = None  # only for a numerics check
    listings: tuple[str, ...] = ()  # the listings to return with the object: `isa` or `ir`
    may_be_skipped: bool = False  # whether a row that the predicate refuses is skipped, not failed
    with_line_tables: bool = False  # the same for all tasks of a worker

    @property
    def label(self) -> str:
        """The object's name in messages, as `<folder>/<name>`."""
        return f"{self.folder.path}/{self.name}"

    @property
    def server_key(self) -> _ServerKey:
        """The key by which tasks share a worker process, and so one import of their compiler."""
        setup = self.setup
        variables = setup.op.settings.get("environment", {})
        if Quirk.DROPPED_SETTINGS in self.row.quirks:
            variables = {}
        return _ServerKey(setup.toolchain.python, setup.recipe.producer, tuple(variables.items()))


@dataclass(frozen=True)
class Worker:
    """The settings with which tasks run, and the methods that run them.

    Each call starts one process for each combination of toolchain, producer and environment.
    """

    root: Path  # the workspace
    scratch: Path  # a folder for the processes' temporary files
    environment: Mapping[str, str] = field(default_factory=dict)  # extra variables
    umask: int = 0o022
    is_observed: bool = True  # whether the files that a task reads are recorded
    # A folder that contains `root`. If it is set, the processes can read no other files of the user.
    confined_to: Path | None = None
    terminal: int | None = None  # the file descriptor to print to, when running in the foreground
    debugs_errors: bool = False  # whether an error in the foreground starts pdb
    engine: EngineSettings = field(default_factory=EngineSettings)
    idle: dict[_ServerKey, Server] | None = None  # the processes that wait for the next call

    @contextlib.contextmanager
    def reuse_processes(self) -> Iterator["Worker"]:
        """Yield a copy of this worker that reuses its processes from one call to the next.

        Only the calling thread may use the copy.
        """
        idle: dict[_ServerKey, Server] = {}
        try:
            yield replace(self, idle=idle)
        finally:
            for server in idle.values():
                server.close()

    def validate(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Done | Failed]]:
        """Check each task's row with its op's spec class and predicate, and yield the outcomes."""
        return self._run("krepro.worker.actions:Validate", tasks)

    def compile(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Compiled | Skipped | Failed]]:
        """Compile each task's object, and yield the outcomes."""
        return self._run("krepro.worker.actions:Compile", tasks)

    def check_numerics(
        self, action: str, tasks: Sequence[Task]
    ) -> Iterator[tuple[Task, NumericsOutcome]]:
        """Run each task's cases, and yield the outcomes. `action` is a class in `engines.actions`."""
        return self._run(f"krepro.engines.actions:{action}", tasks)

    def start_engine(self, action: str, task: Task) -> None:
        """Create an action's engine in a task's toolchain, without running any code of the op."""
        with contextlib.closing(self._acquire_server(task.server_key, [task])) as server:
            batch = self._build_batch(server, f"krepro.engines.actions:{action}", {0: task})
            list(server.send_batch(replace(batch, adapter=_PREBUILT_ADAPTER, groups=())))

    def _run(self, action: str, tasks: Sequence[Task]) -> Iterator[tuple[Task, Any]]:
        """Run an action, given as `module:Class`, on the tasks, using one process at a time."""
        tasks_by_key: dict[_ServerKey, list[Task]] = {}
        for task in tasks:
            tasks_by_key.setdefault(task.server_key, []).append(task)
        for key, server_tasks in tasks_by_key.items():
            with contextlib.ExitStack() as cleanup:
                server = self._acquire_server(key, server_tasks)
                cleanup.callback(server.close)
                yield from self._run_on_server(server, action, server_tasks)
                # A process is reused only if it has finished its whole batch.
                if self.idle is not None:
                    self.idle[key] = server
                    cleanup.pop_all()
                    if len(self.idle) > _MOST_IDLE_PROCESSES:
                        self.idle.pop(next(iter(self.idle))).close()

    def _acquire_server(self, key: _ServerKey, tasks: Sequence[Task]) -> Server:
        """Take the idle process for a key, or else start a new one."""
        if self.idle and key in self.idle:
            return self.idle.pop(key)
        return Server(
            key.python,
            self.root,
            self.scratch,
            self.environment,
            self.umask,
            self.terminal,
            readable=self._readable_paths(tasks),
        )

    def _readable_paths(self, tasks: Sequence[Task]) -> list[str] | None:
        """Return the paths that a confined process needs for the tasks, or None if not confined."""
        if self.confined_to is None:
            return None
        paths = {str(self.confined_to)}
        library_paths: set[str] = set()
        for task in tasks:
            paths.add(str(task.setup.toolchain.folder))
            library_paths.update(task.setup.libraries.values())
        for library in library_paths:
            paths.update(libraries.paths_needed_for(Path(library)))
        if self.engine.library:
            paths.add(str(Path(self.engine.library).parent))
        paths.update(path for path in (self.engine.cache, self.engine.fallback_zig) if path)
        return sorted(paths)

    def _run_on_server(
        self, server: Server, action: str, tasks: list[Task]
    ) -> Iterator[tuple[Task, object]]:
        """Send the tasks to a process as one batch, and yield each task with its outcome."""
        pending = dict(zip(server.allocate_numbers(len(tasks)), tasks, strict=True))
        for response in server.send_batch(self._build_batch(server, action, pending)):
            if response.number in pending:
                yield pending.pop(response.number), self._forward_output(server, response)
        if pending:
            setup = tasks[0].setup
            raise KreproError(
                f"the {setup.recipe.producer} worker of {setup.toolchain.folder} stopped early: "
                f"{server.describe_exit()}"
            )

    def _forward_output(self, server: Server, response: Response) -> object:
        """Return a response's outcome, with the task's output attached if the task failed.

        In the foreground, the output is also printed.
        """
        outcome = response.result
        if self.terminal is None and not isinstance(outcome, Failed):
            return outcome
        log = read_if_present(server.log_path(response.log_number)) or b""
        output = log.decode(errors="replace")
        if self.terminal is not None:
            with open(self.terminal, "w", closefd=False) as terminal:
                terminal.write(output)
        return replace(outcome, output=output) if isinstance(outcome, Failed) else outcome

    def _build_batch(self, server: Server, action: str, tasks: dict[int, Task]) -> BatchRequest:
        """Return the batch for numbered tasks, with a group for each folder and set of quirks."""
        requests: dict[tuple[Folder, Quirks], list[Request]] = {}
        last_tasks = {}
        for number, task in tasks.items():
            group_key = (task.folder, task.row.quirks)
            log = str(server.log_path(number))
            request = Request(number, task.row, log, task.check, task.listings)
            requests.setdefault(group_key, []).append(request)
            last_tasks[group_key] = task
        first = next(iter(tasks.values()))
        return BatchRequest(
            adapter=first.setup.op.producer.adapter or _PREBUILT_ADAPTER,
            action=action,
            root=str(self.root),
            scratch=str(server.scratch),
            environment=dict(first.server_key.environment),
            is_observed=self.is_observed,
            sandbox=server.sandbox,
            runs_in_foreground=self.terminal is not None,
            debugs_errors=self.debugs_errors,
            engine=self.engine,
            groups=tuple(self._build_group(last_tasks[key], requests[key]) for key in requests),
        )

    def _build_group(self, task: Task, requests: list[Request]) -> RequestGroup:
        """Return a group of requests, taking the settings that they share from one of their tasks."""
        folder, setup = task.folder, task.setup
        return RequestGroup(
            op_folder=str(self.root / folder.op_path),
            target=folder.target,
            chip=TARGETS[folder.target].members[0],
            recipe_version=setup.recipe.version,
            quirks=task.row.quirks,
            settings=setup.op.settings,
            requirements=setup.op.toolchain.requirements,
            libraries=setup.libraries,
            options=setup.op.options(),
            identity=setup.recipe.compiler_identity,
            repository=str(setup.repository),
            outputs=setup.outputs,
            unpinned_packages=setup.toolchain.unpinned_packages,
            unhashed_packages=setup.op.producer.unused_packages,
            limits=setup.op.limits,
            skips_refused_rows=task.may_be_skipped,
            with_line_tables=task.with_line_tables,
            requests=tuple(requests),
        )


@contextlib.contextmanager
def scratch_worker(root: Path) -> Iterator[Worker]:
    """Yield a worker whose temporary files are deleted at the end of the `with` block."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch))
