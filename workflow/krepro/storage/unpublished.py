"""Spare copies of objects that cannot be compiled again, until they are on a remote.

They lie among git's own data, since `git clean -x` deletes both the folders and DVC's cache.
"""

import functools
from collections.abc import Iterable
from pathlib import Path

from krepro.common.digests import sha256
from krepro.storage.files import read_if_present, write_atomically
from krepro.storage.git import data_folder


def hold(root: Path, digest: str, content: bytes) -> None:
    folder = _folder(root)
    if folder and held(root, digest) is None:
        write_atomically(folder / digest, content)


def held(root: Path, digest: str) -> bytes | None:
    """Return the object with that SHA-256, if there is a sound copy."""
    folder = _folder(root)
    content = read_if_present(folder / digest) if folder else None
    return content if content is not None and sha256(content) == digest else None


def release(root: Path, digests: Iterable[str]) -> None:
    """Delete the copies of objects that were just read back from their remote."""
    if (folder := _folder(root)) and folder.is_dir():
        for digest in digests:
            (folder / digest).unlink(missing_ok=True)


@functools.lru_cache(maxsize=1)
def _folder(root: Path) -> Path | None:
    data = data_folder(root)
    return data / "unpublished" if data else None
