"""Read files that came from elsewhere, without following a link or waiting on a pipe."""

import contextlib
import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from krepro.errors import FormatError

_FLAGS = os.O_RDONLY | sum(
    getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY")
)


@contextlib.contextmanager
def open_regular(path: Path) -> Iterator[io.BufferedReader]:
    """Open a regular file, or raise FormatError for a link, a folder, a pipe or a device."""
    _require_regular(path.lstat())
    with open(os.open(path, _FLAGS), "rb") as file:
        _require_regular(os.fstat(file.fileno()))  # It may have been replaced meanwhile.
        yield file


def read_regular(path: Path, most_bytes: int) -> bytes:
    """Return the content of a regular file, or raise FormatError if it is larger than a limit."""
    with open_regular(path) as file:
        return file.read(require_size(file, most_bytes) + 1)


def require_size(file: io.BufferedReader, most_bytes: int) -> int:
    """Return the size of a file, or raise FormatError if it is larger than a limit."""
    size = os.fstat(file.fileno()).st_size
    if size > most_bytes:
        raise FormatError(f"is larger than {most_bytes >> 20:,} MiB")
    return size


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISLNK(status.st_mode):
        raise FormatError("is not a regular file but a link, which `cp -rL` would copy as a file")
    if not stat.S_ISREG(status.st_mode):
        raise FormatError("is not a regular file")
