"""One regeneration's folder under `build/runs`, through which its Snakemake jobs talk.

Snakemake's own notion of staleness is wrong after a clone and a pull. So each run has a folder of
its own, whose files are always missing at first, and the plan alone decides what is asked for.
"""

import os
import pickle
import re
import shutil
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from krepro.model.workspace import Workspace
from krepro.operations.regenerate.compile import Compilation, Failure, Made
from krepro.operations.regenerate.plan import Plan
from krepro.storage.files import write_atomically
from krepro.storage.mutex import hold, is_held, locked
from krepro.toolchain.client import Request

RUNS = "build/runs"
_RUN_NAME = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class Work:
    workspace: Workspace
    plan: Plan
    batches: list[list[Request]]
    cache: Path
    fresh: bool
    host: str
    started: float


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._sign_of_life: int | None = None

    def begin(self, work: Work) -> None:
        """Called by Snakemake's own process, whose life the run then shares."""
        with locked(self.folder.parent / "sweep.lock"):
            for other in self.folder.parent.iterdir():
                if _RUN_NAME.fullmatch(other.name) and not is_held(other / "alive"):
                    Run(other).end()
            self.folder.mkdir(exist_ok=True)
            self._sign_of_life = hold(self.folder / "alive")
        write_atomically(self.folder / "work", pickle.dumps(work))

    def end(self) -> None:
        """NFS keeps an open file under another name, so what cannot go now goes in a later sweep."""
        if self._sign_of_life is not None:
            os.close(self._sign_of_life)
            self._sign_of_life = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def join(self) -> Work:
        """Called by a job. It ends with Snakemake, which leaves its jobs running when killed."""
        work: Work = pickle.loads((self.folder / "work").read_bytes())
        if work.host == socket.gethostname():
            threading.Thread(target=self._exit_when_abandoned, daemon=True).start()
        return work

    def compilation(self, work: Work) -> Compilation:
        scratch = self.folder / "scratch"
        return Compilation(work.workspace, work.plan, scratch, work.cache, fresh=work.fresh)

    def count_one(self) -> int:
        """How many objects all jobs have finished, this one included."""
        with (self.folder / "progress").open("ab", buffering=0) as tally:
            tally.write(b".")
            return tally.tell()

    def save(self, name: str, results: list[Made | Failure]) -> None:
        write_atomically(self.folder / name, pickle.dumps(results))

    def load(self, name: str) -> list[Made | Failure]:
        results: list[Made | Failure] = pickle.loads((self.folder / name).read_bytes())
        return results

    def results(self, work: Work) -> Iterator[Made | Failure]:
        if work.batches:
            yield from self.load("vetted")
        for number in range(len(work.batches)):
            yield from self.load(f"batch-{number}")

    def _exit_when_abandoned(self) -> None:
        while is_held(self.folder / "alive"):
            time.sleep(0.2)
        os._exit(1)
