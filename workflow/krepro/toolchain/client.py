"""Start a worker in a toolchain's environment, and collect its answers."""

import contextlib
import json
import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import krepro.worker
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.formats.json_text import Json
from krepro.model.folder import Folder
from krepro.model.record import Recipe
from krepro.storage.files import read_if_present
from krepro.toolchain.environment import Toolchain
from krepro.worker.protocol import Group, Job

_LAUNCHER = Path(krepro.worker.__file__).with_name("launch.py")
# All that a compile sees of the environment, besides what its op declares.
_ENVIRONMENT = {
    "PATH": "/usr/bin:/bin",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONHASHSEED": "0",
    "PYTHONUTF8": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}
# Where the host's Python finds its own shared library.
_PASSED_ON = ("LD_LIBRARY_PATH",)


@dataclass(frozen=True)
class Setup:
    """How one op is compiled on this machine."""

    recipe: Recipe
    toolchain: Toolchain
    pins: Mapping[str, str]  # the path of each pinned library
    limits: Json


@dataclass(frozen=True, eq=False)
class Request:
    folder: Folder
    name: str
    spec: Json
    setup: Setup
    stored: Json = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.folder.path}/{self.name}"


@dataclass(frozen=True)
class Worker:
    root: Path
    scratch: Path
    cache: Path | None
    environment: Mapping[str, str] = field(default_factory=dict)
    umask: int = -1

    def run(self, action: str, requests: Sequence[Request]) -> Iterator[tuple[Request, Json]]:
        """Each request with its answer. One with an `error` also carries its log's `output`."""
        servers: dict[tuple[Path, str], list[Request]] = {}
        for request in requests:
            key = (request.setup.toolchain.python, request.setup.recipe.producer)
            servers.setdefault(key, []).append(request)
        self.scratch.mkdir(parents=True, exist_ok=True)
        for (python, producer), share in servers.items():
            with tempfile.TemporaryDirectory(
                dir=self.scratch, ignore_cleanup_errors=True
            ) as scratch:
                yield from self._serve(python, self._job(producer, action, share, scratch), share)

    def _job(self, producer: str, action: str, requests: list[Request], scratch: str) -> Job:
        groups: dict[Folder, Group] = {}
        for number, request in enumerate(requests):
            if request.folder not in groups:
                groups[request.folder] = self._group(request)
            groups[request.folder]["tasks"].append(
                {
                    "id": number,
                    "spec": request.spec,
                    "stored": request.stored,
                    "log": f"{scratch}/{number}.log",
                }
            )
        return {
            "adapter": producer,
            "action": action,
            "root": str(self.root),
            "scratch": scratch,
            "cache": str(self.cache) if self.cache else None,
            "groups": list(groups.values()),
        }

    def _group(self, request: Request) -> Group:
        target, setup = TARGETS[request.folder.target], request.setup
        return {
            "folder": str(self.root / request.folder.op_path),
            "target": target.name,
            "chip": target.members[0],
            "settings": setup.recipe.settings,
            "pins": dict(setup.pins),
            "llvm_flavor": setup.recipe.toolchain.get("llvm_flavor"),
            "identity": setup.recipe.compiler_identity,
            "seconds": setup.limits["seconds"],
            "megabytes": setup.limits["memory_mb"],
            "tasks": [],
        }

    def _serve(
        self, python: Path, job: Job, requests: list[Request]
    ) -> Iterator[tuple[Request, Json]]:
        scratch = Path(job["scratch"])
        (scratch / "job.json").write_text(json.dumps(job))
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= {"HOME": str(scratch), "TMPDIR": str(scratch), **_ENVIRONMENT}
        pending = dict(enumerate(requests))
        with (
            (scratch / "job.json").open() as question,
            (scratch / "server.log").open("w") as log,
            subprocess.Popen(
                [python, "-B", "-P", "-s", _LAUNCHER, str(os.getpid())],
                stdin=question,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=self.root,
                env=environment | dict(self.environment),
                umask=self.umask,
                start_new_session=True,  # Ctrl-C reaches it through us, so it can end its children
            ) as server,
            contextlib.ExitStack() as cleanup,
        ):
            cleanup.callback(server.terminate)
            for line in server.stdout or ():
                answer = json.loads(line) if line.endswith(b"\n") else {"id": None}
                if answer["id"] in pending:
                    if "error" in answer:
                        output = read_if_present(
                            answer.get("log") or scratch / f"{answer['id']}.log"
                        )
                        answer["output"] = (output or b"").decode(errors="replace")
                    yield pending.pop(answer["id"]), answer
        if pending:
            said = (scratch / "server.log").read_text(errors="replace").strip().splitlines()
            raise KreproError(
                f"the {job['adapter']} worker of {python.parents[1]} stopped early: "
                f"{said[-1] if said else 'it was killed'}"
            )


@contextlib.contextmanager
def scratch_worker(root: Path) -> Iterator[Worker]:
    """A worker that uses no cache and leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch), cache=None)
