"""Tell whether the forks of a process would share anything that one of them could change.

A fork gets a copy of memory, but not of an open file's position, a shared mapping, a file in HOME
or a child process. A source that leaves one of those is imported anew for each object.
"""

import contextlib
import fcntl
import os
import threading

from krepro.common.linux import adopt_orphans


class SharedState:
    """Made before the source is imported, in the process that imports it."""

    def __init__(self) -> None:
        adopt_orphans()
        self._files = _readable_files()
        self._mappings = _shared_mappings()

    def was_added(self) -> bool:
        """Return whether the import has left any such thing in this process."""
        has_more = _readable_files() != self._files or _shared_mappings() != self._mappings
        return has_more or threading.active_count() > 1 or has_children()


def has_children() -> bool:
    """Return whether a process that this one started, or that one of those left, still runs."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _readable_files() -> set[int]:
    found = set()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # that of the listing itself is closed by now
            if fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
                found.add(fd)
    return found


def _shared_mappings() -> int:
    with open("/proc/self/maps", "rb") as maps:
        return maps.read().count(b" rw-s ")
