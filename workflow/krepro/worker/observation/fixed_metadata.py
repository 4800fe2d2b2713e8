"""Answer calls for the metadata of an input with values that are the same in every checkout.

Git does not store a file's times, owner, inode, link count or extended attributes, and some
checkouts lose its mode. So a compile learns only a path's type and a file's size. See stat(2) and
statx(2).
"""

import errno
import os
import stat
import struct

from krepro.worker.observation import syscalls
from krepro.worker.observation.fixed_machine import EPOCH
from krepro.worker.observation.seccomp import Syscall

_STAT = struct.Struct("QQQIII4xQqqq6q24x")
_STATX = struct.Struct("IIQIIIH2xQQQQ" + "qI4x" * 4 + "IIII112x")
_STATX_BASIC_STATS = 0x7FF
_DEVICE = 0xFE  # Its major number is 0, which no disk has.
_BLOCK_SIZE = 4096
_AT_SYMLINK_NOFOLLOW = 0x100
# Every file looks executable, so a search of PATH finds a script in every checkout. Running the
# script still fails if it is not really executable.
_MODE = 0o755


class FixedMetadata:
    """Answers one group's calls for metadata, numbering the inodes in the order of first use."""

    def __init__(self) -> None:
        self._inodes: dict[tuple[int, int], int] = {}
        self._inodes_after_import: int | None = None

    def begin_object(self) -> None:
        """Forget the inode numbers that earlier objects used, so their order does not matter."""
        if self._inodes_after_import is None:
            self._inodes_after_import = len(self._inodes)
        while len(self._inodes) > self._inodes_after_import:
            self._inodes.popitem()

    def answer(self, call: Syscall, path: str) -> int | None:
        """Return the call's result, or None if the call does not ask for metadata."""
        try:
            return self._answer(call, path)
        except OSError as error:
            return -(error.errno or errno.EIO)

    def _answer(self, call: Syscall, path: str) -> int | None:
        arguments = call.arguments
        match call.number:
            case syscalls.STAT | syscalls.FSTAT:
                call.write_memory(arguments[1], self._pack_stat(os.stat(path)))
            case syscalls.LSTAT:
                call.write_memory(arguments[1], self._pack_stat(os.lstat(path)))
            case syscalls.NEWFSTATAT:
                call.write_memory(arguments[2], self._pack_stat(_stat_at(path, arguments[3])))
            case syscalls.STATX:
                call.write_memory(arguments[4], self._pack_statx(_stat_at(path, arguments[2])))
            case number if number in syscalls.ACCESS_CALLS or number in syscalls.LISTXATTR_CALLS:
                os.stat(path)
            case number if number in syscalls.GETXATTR_CALLS:
                os.stat(path)
                return -errno.ENODATA
            case syscalls.STATFS:
                return -errno.ENOSYS
            case _:
                return None
        return 0

    def _fixed_fields(self, real: os.stat_result) -> tuple[int, int, int, int]:
        """Return the inode number, mode, size and count of blocks that the compile is told."""
        inode = self._inodes.setdefault((real.st_dev, real.st_ino), len(self._inodes) + 2)
        size = _BLOCK_SIZE if stat.S_ISDIR(real.st_mode) else real.st_size
        blocks = (size + 511) // 512
        return inode, stat.S_IFMT(real.st_mode) | _MODE, size, blocks

    def _pack_stat(self, real: os.stat_result) -> bytes:
        inode, mode, size, blocks = self._fixed_fields(real)
        return _STAT.pack(
            _DEVICE, inode, 1, mode, 0, 0, 0, size, _BLOCK_SIZE, blocks, *(EPOCH, 0) * 3
        )

    def _pack_statx(self, real: os.stat_result) -> bytes:
        inode, mode, size, blocks = self._fixed_fields(real)
        head = (_STATX_BASIC_STATS, _BLOCK_SIZE, 0, 1, 0, 0, mode, inode, size, blocks, 0)
        return _STATX.pack(*head, *(EPOCH, 0) * 4, 0, 0, 0, _DEVICE)


def _stat_at(path: str, flags: int) -> os.stat_result:
    """Return the real metadata of a path, following a link unless the call's flags forbid that."""
    return os.stat(path, follow_symlinks=not flags & _AT_SYMLINK_NOFOLLOW)
