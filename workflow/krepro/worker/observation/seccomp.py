"""Linux's seccomp user notification. See seccomp_unotify(2) and <linux/seccomp.h>."""

import contextlib
import errno
import fcntl
import os
import re
import struct
from typing import NamedTuple

from krepro.common import bpf
from krepro.worker.observation import calls

AT_CWD = 2**32 - 100  # AT_FDCWD, as the low half of an argument
_OLDEST_LINUX = (5, 9)
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_AT_PHDR, _AT_BASE = 3, 7
_LOADERS_SIZE = 1 << 19  # its code takes less, and no other code lies that near above it

_NOTIFICATION = struct.Struct("QI4xiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_NEW_FD = struct.Struct("QIIII")
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_ADD_FD, _SET_FLAGS = 0x40182103, 0x40082104
_CONTINUE = _REPLACE_FD = _WAKE_ON_THE_SAME_CORE = 1
_BLANK = bytes(_NOTIFICATION.size)
_LONGEST_PATH = 4096


class Call(NamedTuple):
    """A system call that Linux holds until it is answered."""

    id: int
    process: int
    number: int | None  # None for a call of another instruction set, which has other numbers
    address: int  # of the instruction that made it
    arguments: tuple[int, ...]

    def auxiliary_value(self, key: int) -> int:
        """Return what getauxval(3) gives in the caller."""
        with open(f"/proc/{self.process}/auxv", "rb", buffering=0) as vector:
            values: dict[int, int] = dict(struct.iter_unpack("QQ", vector.read(1024)))
        return values.get(key, 0)

    def is_the_dynamic_loaders(self) -> bool:
        start = self.auxiliary_value(_AT_BASE)
        if not start and os.path.basename(os.readlink(f"/proc/{self.process}/exe")).startswith(
            "ld-"
        ):
            start = self.auxiliary_value(_AT_PHDR)  # the loader was itself run as the program
        return start != 0 and start <= self.address < start + _LOADERS_SIZE

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.process}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write(self, address: int, content: bytes) -> None:
        memory = os.open(f"/proc/{self.process}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, content, address)
        finally:
            os.close(memory)

    def text(self, argument: int) -> str:
        address = self.arguments[argument]
        content = self.read(address, _LONGEST_PATH) if address else b""
        return os.fsdecode(content[: content.find(0)])

    def fd(self, argument: int) -> int:
        return self.arguments[argument] & 0xFFFFFFFF

    def place(self, fd: int) -> str:
        """The path of one of the caller's open files."""
        link = "cwd" if fd == AT_CWD else f"fd/{fd}"
        return os.readlink(f"/proc/{self.process}/{link}")


class Listener:
    """The observer's end. A caller may be killed at any time, and then needs no answer."""

    def __init__(self, fd: int) -> None:
        self.fd = fd
        with contextlib.suppress(OSError):  # from Linux 6.6; it halves the cost of a call
            fcntl.ioctl(fd, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)

    def receive(self) -> Call | None:
        try:
            fields = _NOTIFICATION.unpack(fcntl.ioctl(self.fd, _RECEIVE, _BLANK))
        except (FileNotFoundError, InterruptedError):
            return None
        identifier, process, number, arch, address = fields[:5]
        is_native = arch == bpf.X86_64 and number < bpf.X32_CALL
        return Call(identifier, process, number if is_native else None, address, fields[5:])

    def answer(self, call: Call, result: int | None) -> None:
        """None lets the call go ahead. Otherwise it returns `result`, or fails with its negative."""
        if result is None:
            response = _RESPONSE.pack(call.id, 0, 0, _CONTINUE)
        else:
            response = _RESPONSE.pack(call.id, max(result, 0), min(result, 0), 0)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.fd, _SEND, response)

    def is_waiting(self, call: Call) -> bool:
        try:
            fcntl.ioctl(self.fd, _IS_VALID, struct.pack("Q", call.id))
        except FileNotFoundError:
            return False
        return True

    def add_fd(self, call: Call, ours: int, flags: int) -> int:
        """Give the caller a copy of a descriptor, and return its number there."""
        request = bytearray(_NEW_FD.pack(call.id, 0, ours, 0, flags))
        return int(fcntl.ioctl(self.fd, _ADD_FD, request))

    def replace_fd(self, call: Call, theirs: int, ours: int, flags: int) -> None:
        request = _NEW_FD.pack(call.id, _REPLACE_FD, ours, theirs, flags)
        fcntl.ioctl(self.fd, _ADD_FD, request)


def install_filter() -> int:
    """Hand this process's calls, and its children's, to whoever holds the returned descriptor."""
    system = os.uname()
    release = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    if system.machine != "x86_64" or release < _OLDEST_LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux 5.9 on x86-64")
    rules = _rules()
    with contextlib.suppress(OSError):  # from Linux 5.19; a signal then interrupts no held call
        return bpf.install(rules, for_other_abis=bpf.NOTIFY, flags=_NEW_LISTENER | _WAIT_KILLABLE)
    return bpf.install(rules, for_other_abis=bpf.NOTIFY, flags=_NEW_LISTENER)


def _rules() -> list[bpf.Rule]:
    # io_uring opens files with no call that could be seen. Its users fall back to plain calls.
    rules = [bpf.for_call(calls.IO_URING_SETUP, bpf.FAIL_WITH | errno.ENOSYS)]
    for clock in calls.WALL_CLOCKS:
        rules.append(bpf.for_argument(calls.CLOCK_GETTIME, bpf.NOTIFY, position=0, value=clock))
    rules.append(bpf.for_call(calls.CLOCK_GETTIME, bpf.ALLOW))  # timeouts need the other clocks
    # Of the waits on a futex, only those with a deadline on the wall clock.
    wall_clock = calls.FUTEX_CLOCK_REALTIME
    rules.append(bpf.for_argument(calls.FUTEX, bpf.ALLOW, position=3, value=0))
    rules.append(
        bpf.for_argument(calls.FUTEX, bpf.NOTIFY, position=1, value=wall_clock, mask=wall_clock)
    )
    for_open_files = (calls.FSTAT, calls.GETDENTS, calls.GETDENTS64)
    for number in (*calls.OPERANDS, *for_open_files, *calls.ABOUT_THE_MACHINE):
        rules.append(bpf.for_call(number, bpf.NOTIFY))
    return rules
