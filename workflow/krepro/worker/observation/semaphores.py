"""Keep a compile's named semaphores and shared memory apart from those of every other process.

`multiprocessing.Lock` needs one, and the C library makes it as a file in /dev/shm. A confined
rebuild may not write there, since other programs keep their data in that folder.
"""

import errno
import os
from collections.abc import Sequence

from krepro.worker.observation import calls
from krepro.worker.observation.seccomp import Call, Listener

_PREFIXES = ("/dev/shm/sem.", "/dev/shm/pym-", "/dev/shm/psm_")  # the last two are Python's


def is_shared_memory(path: str) -> bool:
    return path.startswith(_PREFIXES)


class Semaphores:
    """Answers the calls of sem_open(3) and sem_unlink(3)."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def answer(self, listener: Listener, call: Call, paths: Sequence[str]) -> int:
        path = paths[0]
        if call.number in (calls.OPEN, calls.OPENAT):
            return self._open(listener, call, path)
        if path not in self._files:
            return -errno.ENOENT
        if call.number in (calls.UNLINK, calls.UNLINKAT):
            os.close(self._files.pop(path))
        elif call.number not in (calls.LINK, calls.LINKAT):
            return -errno.EACCES
        elif paths[1] in self._files:
            return -errno.EEXIST
        else:
            self._files[paths[1]] = os.dup(self._files[path])
        return 0

    def _open(self, listener: Listener, call: Call, path: str) -> int:
        flags = call.arguments[1 if call.number == calls.OPEN else 2]
        if path in self._files and flags & os.O_CREAT and flags & os.O_EXCL:
            return -errno.EEXIST
        if path not in self._files:
            if not flags & os.O_CREAT:
                return -errno.ENOENT
            self._files[path] = os.memfd_create("semaphore")
        return listener.add_fd(call, self._files[path], flags & os.O_CLOEXEC)
