"""Give large files and unpacked data as views of bytes, without holding them in memory."""

import contextlib
import io
import mmap
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

MOST_BYTES_IN_MEMORY = 32 << 20


@dataclass
class Spool:
    """Bytes that are written in pieces. `content` has them once the writing has ended."""

    write: Callable[[bytes], object]
    content: memoryview = memoryview(b"")  # noqa: RUF009 (It is immutable.)


class Mappings:
    """The files that one reader has mapped. Each is unmapped when its last view goes."""

    def __init__(self) -> None:
        self._maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()

    def open(self, path: Path) -> memoryview:
        """Return a file's content."""
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size <= MOST_BYTES_IN_MEMORY:
                return memoryview(file.read())
            return self._map(file)

    @contextlib.contextmanager
    def spool(self, size: int) -> Iterator[Spool]:
        """Collect about `size` bytes, in a temporary file if they are many."""
        is_large = size > MOST_BYTES_IN_MEMORY
        with tempfile.TemporaryFile() if is_large else io.BytesIO() as file:
            spool = Spool(file.write)
            yield spool
            if isinstance(file, io.BytesIO):
                spool.content = memoryview(file.getvalue())
            elif file.tell():
                file.flush()
                spool.content = self._map(file)

    def release(self) -> None:
        """Give back the pages that have been read. They are read again if they are needed."""
        for mapping in self._maps:
            mapping.madvise(mmap.MADV_DONTNEED)

    def _map(self, file: IO[bytes]) -> memoryview:
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._maps.add(mapping)
        return memoryview(mapping)


class ViewReader(io.RawIOBase):
    """A file over a view, for `zipfile`. `io.BytesIO` would copy the view."""

    def __init__(self, content: memoryview) -> None:
        self._content = content
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._content))[whence])
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._content[self._position :][: size if size >= 0 else None])
        self._position += len(data)
        return data
