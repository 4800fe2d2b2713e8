"""Keep a compile's named semaphores and shared memory apart from those of every other process.

`multiprocessing.Lock` needs a named semaphore, which the C library creates as a file in /dev/shm.
A confined rebuild may not write there, because other programs keep their data in that folder. So
the observer gives the compile an anonymous file in place of each such file.
"""

import errno
import os
from collections.abc import Sequence

from krepro.common.linux import create_memory_file
from krepro.worker.observation import syscalls
from krepro.worker.observation.seccomp import Listener, Syscall

_PREFIXES = ("/dev/shm/sem.", "/dev/shm/pym-", "/dev/shm/psm_")  # Python uses the last two.


def is_shared_memory(path: str) -> bool:
    """Return whether a path names a semaphore, or shared memory that Python creates."""
    return path.startswith(_PREFIXES)


class PrivateSemaphores:
    """Answers the system calls that sem_open(3) and sem_unlink(3) make."""

    def __init__(self) -> None:
        self._fds: dict[str, int] = {}

    def close(self) -> None:
        """Release all semaphores and shared memory."""
        while self._fds:
            _, fd = self._fds.popitem()
            os.close(fd)

    def answer(self, listener: Listener, call: Syscall, paths: Sequence[str]) -> int:
        """Perform an open, unlink or link on the private files, and return the call's result."""
        path = paths[0]
        if call.number in (syscalls.OPEN, syscalls.OPENAT):
            return self._open(listener, call, path)
        if path not in self._fds:
            return -errno.ENOENT
        if call.number in (syscalls.UNLINK, syscalls.UNLINKAT):
            os.close(self._fds.pop(path))
            return 0
        if call.number in (syscalls.LINK, syscalls.LINKAT):
            if paths[1] in self._fds:
                return -errno.EEXIST
            self._fds[paths[1]] = os.dup(self._fds[path])
            return 0
        return -errno.EACCES

    def _open(self, listener: Listener, call: Syscall, path: str) -> int:
        flags = call.arguments[1 if call.number == syscalls.OPEN else 2]
        if path in self._fds and flags & os.O_CREAT and flags & os.O_EXCL:
            return -errno.EEXIST
        if path not in self._fds:
            if not flags & os.O_CREAT:
                return -errno.ENOENT
            self._fds[path] = create_memory_file("semaphore")
        return listener.add_fd(call, self._fds[path], flags & os.O_CLOEXEC)
