"""Slice a file like bytes, without holding it in memory.

A mapping would do that too, but each page that has been read counts as the process's memory.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from krepro.errors import KreproError


class FileBytes:
    """The content of an open file. Each slice is read when it is asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        size = max(0, end - start)
        self._file.seek(start)
        content = self._file.read(size)
        if len(content) < size:
            raise KreproError(f"{self._file.name}: was cut short while krepro read it; try again")
        return content

    def append(self, content: bytes) -> int:
        """Write to the end of the file, and return where the new bytes start."""
        start = self._size
        if self._file.tell() != start:  # A seek would empty the file's buffer.
            self._file.seek(start)
        self._size += self._file.write(content)
        return start


@contextlib.contextmanager
def sliceable(content: bytes | Path) -> Iterator[bytes | FileBytes]:
    """Give bytes as they are, or open a file for the length of a `with` block."""
    if isinstance(content, bytes):
        yield content
    else:
        with content.open("rb") as file:
            yield FileBytes(file)


@contextlib.contextmanager
def scratch_file(folder: Path) -> Iterator[IO[bytes]]:
    """Open a temporary file in a folder. It has no name, so its errors get the folder's."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            yield file
    except OSError as error:
        if error.filename is None and error.errno is not None:
            error.filename = str(folder)
        raise
