"""`--log FILE`: copy all that a command prints to a file."""

import contextlib
import io
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from krepro.reports.wording import printable

_open_logs: list[io.FileIO] = []


@contextlib.contextmanager
def copied_to(file: str) -> Iterator[None]:
    """Copy stdout and stderr to a new file, for as long as the context lasts."""
    path = Path(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with (
        path.open("wb", buffering=0) as log,
        contextlib.redirect_stdout(_Tee(sys.stdout)),
        contextlib.redirect_stderr(_Tee(sys.stderr)),
    ):
        _open_logs.append(log)
        try:
            yield
        finally:
            _open_logs.remove(log)


def write_line(line: str) -> None:
    """Write a line to the log, if there is one, without printing it."""
    _write(f"{printable(line)}\n")


def _write(text: str) -> None:
    for log in _open_logs:
        with contextlib.suppress(OSError, ValueError):  # a full disk must not hide its own message
            log.write(text.encode(errors="backslashreplace"))


class _Tee(io.TextIOBase):
    """A text stream that writes both to another stream and to the log."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        _write(text)
        return self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def fileno(self) -> int:
        return self._stream.fileno()
