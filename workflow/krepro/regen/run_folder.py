"""Manage a run's folder under `build/runs`, through which the steps pass their results.

Snakemake's own test for staleness is wrong after a clone and a pull. Each run therefore gets a new
folder, in which every output is missing at first, and the plan alone decides which outputs to ask
for.
"""

import dataclasses
import functools
import io
import os
import pickle
import re
import shutil
import socket
import threading
import time
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

from krepro.regen.finished_objects import FinishedObjects
from krepro.storage.file_lock import hold, holding, is_held
from krepro.storage.files import read_if_present, write_atomically

RUNS = "build/runs"
LOGS = "build/logs/runs"
NAME = r"\d{8}-\d{6}-[0-9a-f]{8}"
_LOGS_KEPT = 20


def new_run_name() -> str:
    """Return a unique name for a run. Names sort by their time of creation."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


class _Pickler(pickle.Pickler):
    """A pickler that stores each dataclass with slots as a call of its constructor.

    Python's default for such classes is slow, and a plan holds several of them for each object.
    """

    def reducer_override(self, value: Any) -> Any:
        cls: type = type(value)
        read_fields = _field_reader(cls)
        return (cls, read_fields(value)) if read_fields else NotImplemented


@functools.cache
def _field_reader(cls: type) -> Callable[[Any], tuple[Any, ...]] | None:
    """Return a function that gives the fields of a dataclass with several slots, or else None."""
    fields = vars(cls).get("__slots__", ())
    return attrgetter(*fields) if dataclasses.is_dataclass(cls) and len(fields) > 1 else None


class Run:
    """The folder of one run, which lasts as long as the process that began the run.

    That process holds a file lock on `alive`, by which other processes can tell that it is running.
    """

    def __init__(self, root: Path, name: str) -> None:
        self._root = root.absolute()
        self.folder = self._root / RUNS / name
        self._alive_fd: int | None = None
        self._finished: dict[str, FinishedObjects] = {}

    def begin(self) -> None:
        """Create the run's folder and mark the run as alive, after cleaning up older runs."""
        with holding(self.folder.parent / "sweep.lock"):
            self._remove_old_runs()
            self.folder.mkdir(exist_ok=True)
            self._alive_fd = hold(self.folder / "alive")
        write_atomically(self.folder / "host", socket.gethostname().encode())

    def end(self) -> None:
        """Release the run's file lock, and remove its folder.

        Errors are ignored, because NFS cannot remove a folder while a file in it is open. A later
        run removes whatever remains.
        """
        if self._alive_fd is not None:
            os.close(self._alive_fd)
            self._alive_fd = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def join(self) -> None:
        """Make this job's process exit when the run ends, if the run began on the same host.

        Snakemake leaves its jobs running when it is killed.
        """
        if read_if_present(self.folder / "host") == socket.gethostname().encode():
            threading.Thread(target=self._exit_when_abandoned, daemon=True).start()

    def finished_objects(self, work: str) -> FinishedObjects:
        """Return the count of finished objects for one part of the run, such as `regen` or `lint`."""
        return self._finished.setdefault(work, FinishedObjects(self.folder / f"progress-{work}"))

    def save(self, name: str, value: object) -> None:
        """Pickle a value into a file of the run's folder."""
        content = io.BytesIO()
        _Pickler(content).dump(value)
        write_atomically(self.folder / name, content.getvalue())

    def load(self, name: str) -> Any:
        """Return the value that was saved under this name."""
        return pickle.loads((self.folder / name).read_bytes())

    def _remove_old_runs(self) -> None:
        """Remove the folders of runs that were killed, and the logs of all but the latest runs."""
        for other in self.folder.parent.iterdir():
            if re.fullmatch(NAME, other.name) and not is_held(other / "alive"):
                shutil.rmtree(other, ignore_errors=True)
        logs = [path for path in (self._root / LOGS).glob("*") if re.fullmatch(NAME, path.name)]
        for old in sorted(logs)[:-_LOGS_KEPT]:
            if not (self.folder.parent / old.name).exists():
                shutil.rmtree(old, ignore_errors=True)

    def _exit_when_abandoned(self) -> None:
        while is_held(self.folder / "alive"):
            time.sleep(0.2)
        os._exit(1)
