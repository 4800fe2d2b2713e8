"""One run's folder under `build/runs`, through which the steps of a regeneration talk.

Snakemake's own notion of staleness is wrong after a clone and a pull. So each run has a folder of
its own, whose files are always missing at first, and the plan alone decides what is asked for.
"""

import dataclasses
import io
import os
import pickle
import re
import shutil
import socket
import struct
import threading
import time
from pathlib import Path
from typing import Any

from krepro.storage.files import read_if_present, write_atomically
from krepro.storage.mutex import hold, holding, is_held

RUNS = "build/runs"
LOGS = "build/logs/runs"
NAME = r"\d{8}-\d{6}-[0-9a-f]{8}"
_LOGS_KEPT = 20
_TALLY = "progress"
_COUNTED = struct.Struct("<f?")


def new_name() -> str:
    """Names sort by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


class _Pickler(pickle.Pickler):
    """Python is slow to pickle a dataclass with slots, and a plan has several for each object."""

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        fields = vars(kind).get("__slots__")
        if fields and dataclasses.is_dataclass(kind):
            return kind, tuple([getattr(value, name) for name in fields])
        return NotImplemented


class Run:
    """The files of one run. They last as long as the process that began it."""

    def __init__(self, root: Path, name: str) -> None:
        self._root = root.absolute()
        self.folder = self._root / RUNS / name
        self._sign_of_life: int | None = None

    def begin(self) -> None:
        with holding(self.folder.parent / "sweep.lock"):
            self._sweep()
            self.folder.mkdir(exist_ok=True)
            self._sign_of_life = hold(self.folder / "alive")
        write_atomically(self.folder / "host", socket.gethostname().encode())

    def end(self) -> None:
        """NFS keeps an open file under another name, so what cannot go now goes in a later sweep."""
        if self._sign_of_life is not None:
            os.close(self._sign_of_life)
            self._sign_of_life = None
        shutil.rmtree(self.folder, ignore_errors=True)

    def join(self) -> None:
        """Make a job end with the run, since Snakemake leaves its jobs running when it is killed."""
        if read_if_present(self.folder / "host") == socket.gethostname().encode():
            threading.Thread(target=self._exit_when_abandoned, daemon=True).start()

    def count_one(self, cost: float, *, has_failed: bool) -> int:
        """Returns how many objects all jobs have finished, this one included."""
        with (self.folder / _TALLY).open("ab", buffering=0) as tally:
            tally.write(_COUNTED.pack(cost, has_failed))
            return tally.tell() // _COUNTED.size

    def counted(self) -> list[tuple[float, bool]]:
        """Each finished object's cost, and whether it failed."""
        tally = read_if_present(self.folder / _TALLY) or b""
        return list(_COUNTED.iter_unpack(tally[: len(tally) - len(tally) % _COUNTED.size]))

    def save(self, name: str, value: object) -> None:
        content = io.BytesIO()
        _Pickler(content).dump(value)
        write_atomically(self.folder / name, content.getvalue())

    def load(self, name: str) -> Any:
        return pickle.loads((self.folder / name).read_bytes())

    def _sweep(self) -> None:
        """Remove what killed runs have left, and the logs of all but the latest runs."""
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
