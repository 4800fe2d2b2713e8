"""Answer calls for the metadata of an input with values that are the same in every checkout.

Git keeps no file's times, owner, inode, link count or extended attributes, and not every checkout
keeps its mode. So a compile learns only a path's type and a file's size. See stat(2) and statx(2).
"""

import errno
import os
import stat
import struct

from krepro.worker.observation import calls
from krepro.worker.observation.machine import EPOCH
from krepro.worker.observation.seccomp import Call

_STAT = struct.Struct("QQQIII4xQqqq6q24x")
_STATX = struct.Struct("IIQIIIH2xQQQQ" + "qI4x" * 4 + "IIII112x")
_BASIC_FIELDS = 0x7FF
_DEVICE = 0xFE  # major 0, which no disk has
_BLOCK = 4096
_NO_FOLLOW = 0x100
_MODE = 0o755  # so that a script is found on PATH, and fails when it is run if it is no program


class Metadata:
    """Gives each file that a group's compiles ask about an inode number of its own."""

    def __init__(self) -> None:
        self._inodes: dict[tuple[int, int], int] = {}
        self._of_the_import: int | None = None

    def begin_an_object(self) -> None:
        """Forget the numbers that earlier objects were given, so that their order does not matter."""
        if self._of_the_import is None:
            self._of_the_import = len(self._inodes)
        while len(self._inodes) > self._of_the_import:
            self._inodes.popitem()

    def answer(self, call: Call, path: str) -> int | None:
        """Return the call's result, or None if it is not one for metadata."""
        try:
            return self._answer(call, path)
        except OSError as error:
            return -(error.errno or errno.EIO)

    def _answer(self, call: Call, path: str) -> int | None:
        arguments = call.arguments
        match call.number:
            case calls.STAT | calls.FSTAT:
                call.write(arguments[1], self._as_stat(os.stat(path)))
            case calls.LSTAT:
                call.write(arguments[1], self._as_stat(os.lstat(path)))
            case calls.NEWFSTATAT:
                call.write(arguments[2], self._as_stat(_status(path, arguments[3])))
            case calls.STATX:
                call.write(arguments[4], self._as_statx(_status(path, arguments[2])))
            case number if number in calls.ASK_FOR_ACCESS or number in calls.LIST_ATTRIBUTES:
                os.stat(path)
            case number if number in calls.READ_AN_ATTRIBUTE:
                os.stat(path)
                return -errno.ENODATA
            case calls.STATFS:
                return -errno.ENOSYS
            case _:
                return None
        return 0

    def _fields(self, real: os.stat_result) -> tuple[int, int, int, int]:
        """Return the inode, mode, size and blocks."""
        inode = self._inodes.setdefault((real.st_dev, real.st_ino), len(self._inodes) + 2)
        size = _BLOCK if stat.S_ISDIR(real.st_mode) else real.st_size
        return inode, stat.S_IFMT(real.st_mode) | _MODE, size, -(-size // 512)

    def _as_stat(self, real: os.stat_result) -> bytes:
        inode, mode, size, blocks = self._fields(real)
        return _STAT.pack(_DEVICE, inode, 1, mode, 0, 0, 0, size, _BLOCK, blocks, *(EPOCH, 0) * 3)

    def _as_statx(self, real: os.stat_result) -> bytes:
        inode, mode, size, blocks = self._fields(real)
        head = (_BASIC_FIELDS, _BLOCK, 0, 1, 0, 0, mode, inode, size, blocks, 0)
        return _STATX.pack(*head, *(EPOCH, 0) * 4, 0, 0, 0, _DEVICE)


def _status(path: str, flags: int) -> os.stat_result:
    return os.stat(path, follow_symlinks=not flags & _NO_FOLLOW)
