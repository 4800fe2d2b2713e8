"""Answer a call for a folder's entries with the names that were recorded.

A compile then sees none of krepro's output, and no file system's own order. See getdents(2).
"""

import errno
import os
import re
import struct
from collections.abc import Sequence

from krepro.common.inputs import FOLDER_MARK, LINK_MARK, bare_name
from krepro.worker.observation.seccomp import Call, Listener

_HEAD = struct.Struct("=QqHB")  # inode, the next entry's position, this one's size, its type
_TYPES = {"": 8, FOLDER_MARK: 4, LINK_MARK: 10}


def answer_listing(listener: Listener, call: Call, folder: str, names: Sequence[str]) -> int:
    """Returns the call's result. A position in the folder is the count of entries before it."""
    fd = call.fd(0)
    with open(f"/proc/{call.process}/fdinfo/{fd}") as file:
        state = dict(re.findall(r"(pos|flags):\s*(\d+)", file.read()))
    entries = [f".{FOLDER_MARK}", f"..{FOLDER_MARK}", *names]
    position = int(state["pos"])
    room = call.fd(2)
    block = bytearray()
    while position < len(entries):
        entry = _entry(entries[position], position + 1)
        if len(block) + len(entry) > room:
            break
        block += entry
        position += 1
    if not block:
        return 0 if position >= len(entries) else -errno.EINVAL
    call.write(call.arguments[1], bytes(block))
    # The caller's position cannot be moved from here, so it gets a descriptor that stands there.
    moved = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.lseek(moved, position, os.SEEK_SET)
        listener.replace_fd(call, fd, moved, int(state["flags"], 8) & os.O_CLOEXEC)
    finally:
        os.close(moved)
    return len(block)


def _entry(listed: str, following: int) -> bytes:
    name = bare_name(listed)
    text = os.fsencode(name) + b"\0"
    text += bytes(-(_HEAD.size + len(text)) % 8)
    kind = _TYPES[listed.removeprefix(name)]
    return _HEAD.pack(following, following, _HEAD.size + len(text), kind) + text
