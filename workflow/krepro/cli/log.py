"""`--log FILE`: all that a command prints goes to a file as well."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from krepro.reports.wording import printable


@contextlib.contextmanager
def copied_to(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("wb", buffering=0) as log,
        contextlib.redirect_stdout(_Both(sys.stdout, log)),
        contextlib.redirect_stderr(_Both(sys.stderr, log)),
    ):
        yield


def add(line: str) -> None:
    """To the log alone, if there is one."""
    if isinstance(sys.stderr, _Both):
        sys.stderr.write_to_the_log(f"{printable(line)}\n")


class _Both(io.TextIOBase):
    def __init__(self, stream: TextIO, log: io.FileIO) -> None:
        self._stream = stream
        self._log = log

    def write(self, text: str) -> int:
        self.write_to_the_log(text)
        return self._stream.write(text)

    def write_to_the_log(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError):  # a full disk must not hide its own message
            self._log.write(text.encode(errors="backslashreplace"))

    def flush(self) -> None:
        self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()
