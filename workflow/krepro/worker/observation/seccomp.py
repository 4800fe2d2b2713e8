"""Intercept a process's system calls through Linux's seccomp user notification.

See seccomp_unotify(2) and <linux/seccomp.h>.
"""

import contextlib
import errno
import fcntl
import os
import re
import struct
from typing import NamedTuple

from krepro.common import bpf
from krepro.worker.observation import syscalls

AT_CWD = 2**32 - 100  # AT_FDCWD, as the low half of an argument
_OLDEST_LINUX = (5, 9)
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_AT_PHDR, _AT_BASE = 3, 7
# The dynamic loader's code is smaller than this, and no other code is mapped within this distance.
_LOADER_SIZE = 1 << 19

_NOTIFICATION = struct.Struct("QI4xiIQ6Q")
_RESPONSE = struct.Struct("QqiI")
_NEW_FD = struct.Struct("QIIII")
_RECEIVE, _SEND, _IS_VALID = 0xC0502100, 0xC0182101, 0x40082102
_ADD_FD, _SET_FLAGS = 0x40182103, 0x40082104
_CONTINUE = _REPLACE_FD = _WAKE_ON_THE_SAME_CORE = 1
_EMPTY_NOTIFICATION = bytes(_NOTIFICATION.size)
_LONGEST_PATH = 4096


class Syscall(NamedTuple):
    """A system call that Linux has suspended until the observer answers it."""

    id: int
    pid: int  # the id of the calling thread
    number: int | None  # None for a call of another instruction set, which has other numbers
    address: int  # the address of the instruction that made the call
    arguments: tuple[int, ...]

    def auxiliary_value(self, key: int) -> int:
        """Return the value that getauxval(3) would give in the calling process."""
        with open(f"/proc/{self.pid}/auxv", "rb", buffering=0) as vector:
            values: dict[int, int] = dict(struct.iter_unpack("QQ", vector.read(1024)))
        return values.get(key, 0)

    def is_from_the_dynamic_loader(self) -> bool:
        """Return whether the calling instruction is part of the dynamic loader's code."""
        start = self.auxiliary_value(_AT_BASE)
        if not start:
            program = os.path.basename(os.readlink(f"/proc/{self.pid}/exe"))
            if program.startswith("ld-"):  # The loader itself was run as the program.
                start = self.auxiliary_value(_AT_PHDR)
        return start != 0 and start <= self.address < start + _LOADER_SIZE

    def read_memory(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes of the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write_memory(self, address: int, content: bytes) -> None:
        """Write bytes into the caller's memory."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, content, address)
        finally:
            os.close(memory)

    def string_argument(self, position: int) -> str:
        """Return the C string that an argument points to, or "" for a null pointer."""
        address = self.arguments[position]
        content = self.read_memory(address, _LONGEST_PATH) if address else b""
        return os.fsdecode(content[: content.find(0)])

    def int_argument(self, position: int) -> int:
        """Return a 32-bit argument, such as a file descriptor, as an unsigned number."""
        return self.arguments[position] & 0xFFFFFFFF

    def path_of_fd(self, fd: int) -> str:
        """Return the path of one of the caller's open files, or its working folder for AT_CWD."""
        link = "cwd" if fd == AT_CWD else f"fd/{fd}"
        return os.readlink(f"/proc/{self.pid}/{link}")


class Listener:
    """The descriptor through which the observer receives system calls and answers them.

    A caller may be killed at any time, and its call then needs no answer.
    """

    def __init__(self, fd: int) -> None:
        self.fd = fd
        with contextlib.suppress(OSError):  # This flag halves a call's cost, but needs Linux 6.6.
            fcntl.ioctl(fd, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)

    def receive(self) -> Syscall | None:
        """Return the next suspended call, or None if its caller died or the wait was interrupted."""
        try:
            fields = _NOTIFICATION.unpack(fcntl.ioctl(self.fd, _RECEIVE, _EMPTY_NOTIFICATION))
        except (FileNotFoundError, InterruptedError):
            return None
        identifier, pid, number, arch, address = fields[:5]
        is_native = arch == bpf.X86_64 and number < bpf.X32_CALL
        return Syscall(identifier, pid, number if is_native else None, address, fields[5:])

    def answer(self, call: Syscall, result: int | None) -> None:
        """Resume a suspended call with a result, or let Linux perform the call if that is None.

        A negative result makes the call fail with that errno.
        """
        if result is None:
            response = _RESPONSE.pack(call.id, 0, 0, _CONTINUE)
        else:
            response = _RESPONSE.pack(call.id, max(result, 0), min(result, 0), 0)
        with contextlib.suppress(FileNotFoundError):
            fcntl.ioctl(self.fd, _SEND, response)

    def is_waiting(self, call: Syscall) -> bool:
        """Return whether the caller is still waiting for an answer."""
        try:
            fcntl.ioctl(self.fd, _IS_VALID, struct.pack("Q", call.id))
        except FileNotFoundError:
            return False
        return True

    def add_fd(self, call: Syscall, our_fd: int, flags: int) -> int:
        """Give the caller a copy of our descriptor, and return the copy's number in the caller."""
        request = bytearray(_NEW_FD.pack(call.id, 0, our_fd, 0, flags))
        return int(fcntl.ioctl(self.fd, _ADD_FD, request))

    def replace_fd(self, call: Syscall, caller_fd: int, our_fd: int, flags: int) -> None:
        """Replace one of the caller's descriptors with a copy of our descriptor."""
        request = _NEW_FD.pack(call.id, _REPLACE_FD, our_fd, caller_fd, flags)
        fcntl.ioctl(self.fd, _ADD_FD, request)


def install_filter() -> int:
    """Install the filter in this process, and return the descriptor for a `Listener`.

    The process's children inherit the filter. Raise OSError if the system does not allow it.
    """
    system = os.uname()
    release = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    if system.machine != "x86_64" or release < _OLDEST_LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux 5.9 on x86-64")
    rules = _rules()
    # _WAIT_KILLABLE keeps signals from interrupting a suspended call, but needs Linux 5.19.
    with contextlib.suppress(OSError):
        return bpf.install(rules, for_other_abis=bpf.NOTIFY, flags=_NEW_LISTENER | _WAIT_KILLABLE)
    return bpf.install(rules, for_other_abis=bpf.NOTIFY, flags=_NEW_LISTENER)


def _rules() -> list[bpf.Rule]:
    """Return the filter's rules. The first rule that matches a call applies."""
    # io_uring opens files without a call that we could observe. Its users fall back to plain calls.
    rules = [bpf.for_call(syscalls.IO_URING_SETUP, bpf.FAIL_WITH | errno.ENOSYS)]
    for clock in syscalls.WALL_CLOCKS:
        rules.append(bpf.for_argument(syscalls.CLOCK_GETTIME, bpf.NOTIFY, position=0, value=clock))
    # Timeouts need the other clocks to be real.
    rules.append(bpf.for_call(syscalls.CLOCK_GETTIME, bpf.ALLOW))
    # A wait on a futex is intercepted only if it has a deadline on the wall clock.
    wall_clock = syscalls.FUTEX_CLOCK_REALTIME
    rules.append(bpf.for_argument(syscalls.FUTEX, bpf.ALLOW, position=3, value=0))
    rules.append(
        bpf.for_argument(syscalls.FUTEX, bpf.NOTIFY, position=1, value=wall_clock, mask=wall_clock)
    )
    open_file_calls = (syscalls.FSTAT, syscalls.GETDENTS, syscalls.GETDENTS64)
    for number in (*syscalls.PATH_ARGUMENTS, *open_file_calls, *syscalls.MACHINE_CALLS):
        rules.append(bpf.for_call(number, bpf.NOTIFY))
    return rules
