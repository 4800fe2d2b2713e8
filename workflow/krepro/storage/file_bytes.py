"""Slice a file like bytes, without holding it in memory.

A mapping would do that too, but each page that has been read counts as the process's memory.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO


class FileBytes:
    """The content of an open file. Each slice is read when it is asked for."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> bytes:
        start, end, _ = span.indices(self._size)
        self._file.seek(start)
        return self._file.read(max(0, end - start))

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
