"""Backup copies of objects that cannot be compiled again, kept until they are on a remote.

The copies are in git's own folder, since `git clean -x` deletes both the targets' folders and DVC's
cache.
"""

import functools
from collections.abc import Iterable
from pathlib import Path

from krepro.common.digests import sha256
from krepro.storage.files import read_if_present, write_atomically
from krepro.storage.git import data_folder


def save_copy(root: Path, digest: str, content: bytes) -> None:
    """Save a backup copy of an object, unless an intact copy exists."""
    folder = _backup_folder(root)
    if folder and read_copy(root, digest) is None:
        write_atomically(folder / digest, content)


def read_copy(root: Path, digest: str) -> bytes | None:
    """Return the backup copy with this SHA-256, or None if it is missing or damaged."""
    folder = _backup_folder(root)
    content = read_if_present(folder / digest) if folder else None
    return content if content is not None and sha256(content) == digest else None


def delete_copies(root: Path, digests: Iterable[str]) -> None:
    """Delete the backup copies of objects that were just read back from their remote."""
    folder = _backup_folder(root)
    if folder and folder.is_dir():
        for digest in digests:
            (folder / digest).unlink(missing_ok=True)


@functools.lru_cache(maxsize=1)
def _backup_folder(root: Path) -> Path | None:
    """Return the folder of the backup copies, or None outside a git repository."""
    data = data_folder(root)
    return data / "unpublished" if data else None
