"""Keep processes apart with `flock`. A mutex ends with its process, so none is ever left behind."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_SECONDS_OF_SILENCE = 3


@contextlib.contextmanager
def holding(path: Path, *, is_shared: bool = False) -> Iterator[None]:
    """Wait until no other process holds `path`. Any number may share it."""
    import fcntl

    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("rb" if is_shared else "ab") as file:
        notice = threading.Timer(_SECONDS_OF_SILENCE, _log_the_wait, [path])
        notice.start()
        try:
            fcntl.flock(file, fcntl.LOCK_SH if is_shared else fcntl.LOCK_EX)
        finally:
            notice.cancel()
        yield


def _log_the_wait(path: Path) -> None:
    import logging

    logging.getLogger("krepro").warning("waiting for another run, which holds %s", path)


@contextlib.contextmanager
def holding_folder(folder: Path) -> Iterator[None]:
    """The same for an output folder, leaving no file in it. Windows has no such mutex."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(ImportError, OSError):  # nor has every file system
                import fcntl

                fd = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, fd)
                fcntl.flock(fd, fcntl.LOCK_EX)
        yield


def hold(path: Path) -> int:
    """Hold a mutex until this process ends, or closes the returned file descriptor."""
    import fcntl

    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    fcntl.flock(fd, fcntl.LOCK_EX)
    return fd


def is_held(path: Path) -> bool:
    import fcntl

    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False
