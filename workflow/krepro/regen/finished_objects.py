"""Count the objects that all jobs of a run have finished, for the progress bar and the logs."""

import contextlib
import hashlib
import struct
import threading
from pathlib import Path

from krepro.model.progress import ProgressSnapshot

_ENTRY = struct.Struct("<8sf?")  # a hash of the object's label, its cost, and whether it failed


class FinishedObjects:
    """A file to which jobs append. An object counts once, even if its job has run twice."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._bytes_read = 0
        self._seen: set[bytes] = set()
        self._cost = 0.0
        self._failed = 0

    def add(self, label: str, cost: float, *, has_failed: bool) -> int:
        """Count an object as finished, and return how many all jobs together have finished."""
        label_hash = hashlib.blake2b(label.encode(errors="replace"), digest_size=8).digest()
        with self._path.open("ab", buffering=0) as file:
            file.write(_ENTRY.pack(label_hash, cost, has_failed))
        self._read_new_entries()
        return len(self._seen)

    def measure(self, total: int, total_cost: float) -> ProgressSnapshot:
        """Return the progress of work that has `total` objects."""
        self._read_new_entries()
        share = min(self._cost / total_cost, 1)
        return ProgressSnapshot(len(self._seen), total, self._failed, share)

    def _read_new_entries(self) -> None:
        with self._lock, contextlib.suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._bytes_read)
            content = file.read()
            whole_entries = content[: len(content) - len(content) % _ENTRY.size]
            self._bytes_read += len(whole_entries)
            for label_hash, cost, has_failed in _ENTRY.iter_unpack(whole_entries):
                if label_hash not in self._seen:
                    self._seen.add(label_hash)
                    self._cost += cost
                    self._failed += has_failed
