"""File locks, made with `flock`. A file lock ends with its process, so none is ever left behind."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_SECONDS_BEFORE_WARNING = 3


@contextlib.contextmanager
def holding(path: Path, *, is_shared: bool = False) -> Iterator[None]:
    """Hold the file lock at `path` for a `with` block, waiting for it if necessary.

    With `is_shared`, any number of processes may hold it together.
    """
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("rb" if is_shared else "ab") as file:
        warning = threading.Timer(_SECONDS_BEFORE_WARNING, _warn_of_wait, [path])
        warning.start()
        try:
            fcntl.flock(file, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
        finally:
            warning.cancel()
        yield


def _warn_of_wait(path: Path) -> None:
    import logging

    logging.getLogger("krepro").warning("waiting for another run, which holds %s", path)


@contextlib.contextmanager
def holding_folder(folder: Path) -> Iterator[None]:
    """Hold a file lock on an output folder for a `with` block, without creating a file in it.

    On Windows, and on a file system without `flock`, the block runs unprotected.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(ImportError, OSError):
                import fcntl

                fd = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, fd)
                fcntl.flock(fd, fcntl.LOCK_EX)
        yield


def hold(path: Path) -> int:
    """Take a file lock, and return the descriptor that holds it until it is closed."""
    import fcntl

    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def is_held(path: Path) -> bool:
    """Return whether any process holds the file lock at `path` exclusively."""
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
