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
from krepro.common import Json
from krepro.common.orders import Group, Job
from krepro.errors import KreproError
from krepro.formats.amdgpu import TARGETS
from krepro.model.folder import Folder
from krepro.model.lock import Recipe
from krepro.storage.files import read_if_present
from krepro.toolchain.environment import Toolchain

_LAUNCHER = Path(krepro.worker.__file__).with_name("launch.py")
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


@dataclass(frozen=True)
class Setup:
    """How one op is compiled on this machine."""

    recipe: Recipe
    toolchain: Toolchain
    pins: Mapping[str, str]  # the path of each pinned library
    limits: Json
    repository: Path  # all of whose files count as inputs
    outputs: Sequence[str]  # the workspace's target folders, which no compile sees


@dataclass(frozen=True, eq=False)
class Request:
    folder: Folder
    name: str
    spec: Json
    setup: Setup
    stored: Json = field(default_factory=dict)
    cells: Mapping[str, str] = field(default_factory=dict)
    is_recorded: bool = False  # the row comes from a lock, and is not vetted again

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
    is_observed: bool = True  # the benchmark compares with a worker that is not
    is_confined: bool = False  # to writing in `scratch` and `root`, and with no TCP

    def run(self, action: str, requests: Sequence[Request]) -> Iterator[tuple[Request, Json]]:
        """Each request with its answer. One with an `error` also carries its log's `output`."""
        servers: dict[tuple[Path, str], list[Request]] = {}
        for request in requests:
            key = (request.setup.toolchain.python, request.setup.recipe.producer)
            servers.setdefault(key, []).append(request)
        self.scratch.mkdir(parents=True, exist_ok=True)
        for (python, producer), share in servers.items():
            with tempfile.TemporaryDirectory(
                dir=self.scratch.resolve(), ignore_cleanup_errors=True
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
                    "row": {
                        "spec": request.spec,
                        "cells": dict(request.cells),
                        "is_recorded": request.is_recorded,
                    },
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
            "is_observed": self.is_observed,
            "writable": [str(self.root)] if self.is_confined else None,
            "groups": list(groups.values()),
        }

    def _group(self, request: Request) -> Group:
        target, setup = TARGETS[request.folder.target], request.setup
        return {
            "folder": str(self.root / request.folder.op_path),
            "target": target.name,
            "chip": target.members[0],
            "recipe_version": setup.recipe.version,
            "settings": setup.recipe.settings,
            "pins": dict(setup.pins),
            "llvm_flavor": setup.recipe.toolchain.get("llvm_flavor"),
            "identity": setup.recipe.compiler_identity,
            "repository": str(setup.repository),
            "outputs": list(setup.outputs),
            "seconds": setup.limits["seconds"],
            "megabytes": setup.limits["memory_mb"],
            "tasks": [],
        }

    def _serve(
        self, python: Path, job: Job, requests: list[Request]
    ) -> Iterator[tuple[Request, Json]]:
        scratch = Path(job["scratch"])
        (scratch / "job.json").write_text(json.dumps(job))
        environment = {"HOME": str(scratch), "TMPDIR": str(scratch), **_ENVIRONMENT}
        environment |= _library_path()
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


def _library_path() -> dict[str, str]:
    """Where the host's Python finds its shared library. A relative entry would be the workspace."""
    entries = [each for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each[:1] == "/"]
    return {"LD_LIBRARY_PATH": ":".join(entries)} if entries else {}


@contextlib.contextmanager
def scratch_worker(root: Path) -> Iterator[Worker]:
    """A worker that uses no cache and leaves nothing behind."""
    with tempfile.TemporaryDirectory(prefix="krepro-") as scratch:
        yield Worker(root, Path(scratch), cache=None)
