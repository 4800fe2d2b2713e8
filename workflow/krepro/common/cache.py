"""The content cache, which any number of checkouts and machines may share.

An entry is written to a temporary file and then renamed, so no file lock is needed. Each entry
starts with a checksum of its key and value. A damaged or misplaced entry therefore counts as a
miss, and is written again.
"""

import contextlib
import hashlib
import os
from pathlib import Path

# Entries in the folder of another layout are never read, because some v1 entries are wrong.
LAYOUT = "v2"
_CHECKSUM_BYTES = 32


class Cache:
    """A folder that stores values by kind and key."""

    def __init__(self, folder: Path | str | None) -> None:
        """Open the cache in `folder`. With None, every lookup misses and nothing is stored."""
        self.folder = None if folder is None else Path(folder)

    def get(self, kind: str, key: str) -> bytes | None:
        """Return the stored value, or None if the entry is missing or damaged."""
        if self.folder is None:
            return None
        path = self.folder / entry_path(kind, key)
        try:
            entry = path.read_bytes()
        except OSError:
            return None
        value = remove_checksum(key, entry)
        if value is None:
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Pruning deletes the least recently used entries first.
        return value

    def put(self, kind: str, key: str, value: bytes) -> None:
        """Store a value, ignoring errors: a full or read-only cache must not fail a build."""
        if self.folder is None:
            return
        path = self.folder / entry_path(kind, key)
        partial = path.with_name(f"{key}.{os.urandom(6).hex()}.partial")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(add_checksum(key, value))
            partial.replace(path)
        except OSError:
            with contextlib.suppress(OSError):
                partial.unlink()


def entry_path(kind: str, key: str) -> str:
    """Return the path of an entry within a cache."""
    return f"{LAYOUT}/{kind}/{key[:2]}/{key}"


def add_checksum(key: str, value: bytes) -> bytes:
    """Return the bytes of the entry that stores a value."""
    return _checksum(key, value) + value


def remove_checksum(key: str, entry: bytes) -> bytes | None:
    """Return an entry's value, or None if the entry is damaged or belongs to another key."""
    value = entry[_CHECKSUM_BYTES:]
    return value if entry[:_CHECKSUM_BYTES] == _checksum(key, value) else None


def _checksum(key: str, value: bytes) -> bytes:
    return hashlib.sha256(key.encode() + value).digest()
