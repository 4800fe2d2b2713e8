"""The content cache, which any number of checkouts and machines may share.

An entry is written aside and renamed, so it needs no lock. It starts with a checksum over its key
and value; a damaged or misplaced entry reads as a miss and is written again.
"""

import contextlib
import hashlib
import os
from pathlib import Path

# Entries of another layout are never read. Some under v1 are wrong.
LAYOUT = "v2"
_CHECKSUM_BYTES = 32


class Cache:
    """Values by kind and key, in a folder."""

    def __init__(self, folder: Path | str | None) -> None:
        """With no folder, nothing is found and nothing is kept."""
        self.folder = None if folder is None else Path(folder)

    def get(self, kind: str, key: str) -> bytes | None:
        if self.folder is None:
            return None
        path = self.folder / LAYOUT / kind / key[:2] / key
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        value = entry[_CHECKSUM_BYTES:]
        if entry[:_CHECKSUM_BYTES] != _checksum(key, value):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # pruning drops the least recently used first
        return value

    def put(self, kind: str, key: str, value: bytes) -> None:
        """Keep a value if possible: a full or read-only cache must not fail a build."""
        if self.folder is None:
            return
        path = self.folder / LAYOUT / kind / key[:2] / key
        partial = path.with_name(f"{key}.{os.urandom(6).hex()}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_checksum(key, value) + value)
            partial.replace(path)
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()


def _checksum(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()
