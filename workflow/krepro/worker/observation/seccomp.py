"""Linux's seccomp user notification. See seccomp_unotify(2) and <linux/seccomp.h>."""

import contextlib
import ctypes
import errno
import fcntl
import os
import re
import struct
from typing import NamedTuple

from krepro.common.linux import forgo_privileges, system_call
from krepro.worker.observation import calls

AT_CWD = 2**32 - 100  # AT_FDCWD, as the low half of an argument
_AT_EMPTY_PATH = 0x1000
_OLDEST_LINUX = (5, 9)
_X86_64, _X32_CALL = 0xC000003E, 0x40000000
_SECCOMP, _SET_MODE_FILTER = 317, 1
_SPEC_ALLOW, _NEW_LISTENER, _WAIT_KILLABLE = 4, 8, 32

_INSTRUCTION = struct.Struct("HBBI")
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER_AT, _ARCH_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000

_NOTIFICATION = struct.Struct("QI4xiI8x6Q")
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
    arguments: tuple[int, ...]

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
        identifier, process, number, arch = fields[:4]
        is_native = arch == _X86_64 and number < _X32_CALL
        return Call(identifier, process, number if is_native else None, fields[4:])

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

    def replace_fd(self, call: Call, theirs: int, ours: int, flags: int) -> None:
        request = _NEW_FD.pack(call.id, _REPLACE_FD, ours, theirs, flags)
        fcntl.ioctl(self.fd, _ADD_FD, request)


def install_filter() -> int:
    """Hand this process's calls, and its children's, to whoever holds the returned descriptor."""
    system = os.uname()
    release = tuple(map(int, re.findall(r"\d+", system.release)[:2]))
    if system.machine != "x86_64" or release < _OLDEST_LINUX:
        raise OSError(errno.ENOSYS, "it needs Linux 5.9 on x86-64")
    instructions = _filter()
    code = ctypes.create_string_buffer(b"".join(instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    forgo_privileges()
    flags = _NEW_LISTENER | _SPEC_ALLOW
    with contextlib.suppress(OSError):  # from Linux 5.19; a signal then interrupts no held call
        return system_call(_SECCOMP, _SET_MODE_FILTER, flags | _WAIT_KILLABLE, program)
    return system_call(_SECCOMP, _SET_MODE_FILTER, flags, program)


def _filter() -> list[bytes]:
    """A jump skips that many instructions: the first count if its test holds, else the second."""
    step = _INSTRUCTION.pack
    notify = step(_RETURN, 0, 0, _NOTIFY)
    allow = step(_RETURN, 0, 0, _ALLOW)
    program = [step(_LOAD, 0, 0, _ARCH_AT), step(_IF_EQUAL, 1, 0, _X86_64), notify]
    program += [step(_LOAD, 0, 0, _NUMBER_AT), step(_IF_AT_LEAST, 0, 1, _X32_CALL), notify]
    # io_uring opens files with no call that could be seen. Its users fall back to plain calls.
    program += [step(_IF_EQUAL, 0, 1, calls.IO_URING_SETUP)]
    program += [step(_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    for number, flags in calls.ALSO_FOR_OPEN_FILES.items():
        program += [
            step(_IF_EQUAL, 0, 6, number),
            step(_LOAD, 0, 0, _ARGUMENTS_AT),
            step(_IF_EQUAL, 3, 0, AT_CWD),
            step(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * flags),
            step(_IF_ANY_BIT, 0, 1, _AT_EMPTY_PATH),
            allow,
            notify,
        ]
    for number in (*calls.OPERANDS, calls.GETDENTS, calls.GETDENTS64):
        program += [step(_IF_EQUAL, 0, 1, number), notify]
    return [*program, allow]
