"""Detect mutable state that the forks of a process would share.

A fork gets its own copy of memory. It does not get its own copy of an open file's position, a shared
mapping, a file in HOME or a child process. A source whose import leaves any such state is therefore
imported again for each object.
"""

import contextlib
import fcntl
import os
import threading

from krepro.common.linux import adopt_orphans


class SharedStateDetector:
    """Compares a process before and after the import of a source. Create it before the import."""

    def __init__(self) -> None:
        adopt_orphans()
        self._fds = _readable_fds()
        self._mapping_count = _count_shared_mappings()

    def has_new_state(self) -> bool:
        """Return whether the import left an open file, a shared mapping, a thread or a process."""
        return (
            _readable_fds() != self._fds
            or _count_shared_mappings() != self._mapping_count
            or threading.active_count() > 1
            or has_running_children()
        )


def has_running_children() -> bool:
    """Return whether any descendant of this process still runs, and reap those that have ended."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def count_threads() -> int:
    """Return how many threads this process has, with those of native libraries. A fork has only one."""
    return len(os.listdir("/proc/self/task"))


def _readable_fds() -> set[int]:
    fds = set()
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):  # The listing's own descriptor is closed by now.
            if fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY:
                fds.add(fd)
    return fds


def _count_shared_mappings() -> int:
    with open("/proc/self/maps", "rb") as maps:
        return maps.read().count(b" rw-s ")
