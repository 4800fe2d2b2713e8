"""Answer a call for a folder's entries with a given list of names. See getdents(2).

A compile therefore sees neither krepro's output nor the file system's own order of entries.
"""

import errno
import os
import re
import struct
from collections.abc import Sequence

from krepro.common.inputs import FOLDER_MARK, LINK_MARK, bare_name
from krepro.worker.observation.seccomp import Listener, Syscall

_DIRENT_HEADER = struct.Struct("=QqHB")  # inode, position of the next entry, size, type
_DIRENT_TYPES = {"": 8, FOLDER_MARK: 4, LINK_MARK: 10}  # DT_REG, DT_DIR and DT_LNK


def answer_listing(listener: Listener, call: Syscall, folder: str, names: Sequence[str]) -> int:
    """Write the next entries into the caller's buffer, and return the result of its getdents64.

    The position of the caller's descriptor counts the entries that the caller has already read.
    """
    fd = call.int_argument(0)
    with open(f"/proc/{call.pid}/fdinfo/{fd}") as file:
        fd_info = dict(re.findall(r"(pos|flags):\s*(\d+)", file.read()))
    entries = [f".{FOLDER_MARK}", f"..{FOLDER_MARK}", *names]
    position = int(fd_info["pos"])
    buffer_size = call.int_argument(2)
    buffer = bytearray()
    while position < len(entries):
        dirent = _pack_dirent(entries[position], position + 1)
        if len(buffer) + len(dirent) > buffer_size:
            break
        buffer += dirent
        position += 1
    if not buffer:
        return 0 if position >= len(entries) else -errno.EINVAL
    call.write_memory(call.arguments[1], bytes(buffer))
    # We cannot seek the caller's descriptor, so we replace it with one at the new position.
    new_fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.lseek(new_fd, position, os.SEEK_SET)
        listener.replace_fd(call, fd, new_fd, int(fd_info["flags"], 8) & os.O_CLOEXEC)
    finally:
        os.close(new_fd)
    return len(buffer)


def _pack_dirent(entry: str, next_position: int) -> bytes:
    """Return a listing's entry as a `struct linux_dirent64`. `next_position` is its inode too."""
    name = bare_name(entry)
    text = os.fsencode(name) + b"\0"
    text += bytes(-(_DIRENT_HEADER.size + len(text)) % 8)
    size = _DIRENT_HEADER.size + len(text)
    kind = _DIRENT_TYPES[entry.removeprefix(name)]
    return _DIRENT_HEADER.pack(next_position, next_position, size, kind) + text
