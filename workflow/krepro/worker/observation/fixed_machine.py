"""Answer a compile's questions about the machine with fixed values.

The questions are about the time of day, random bytes, and the machine's name, cores and memory. The
network is refused. Linux provides the time and random bytes through the vDSO, a library that makes
no system call, so the observer patches those functions of the vDSO in each process. See vdso(7).
"""

import contextlib
import ctypes
import errno
import functools
import hashlib
import os
import socket
import struct
import time
from collections import Counter

from krepro.common.linux import create_memory_file
from krepro.worker.observation import syscalls
from krepro.worker.observation.seccomp import Listener, Syscall

EPOCH = 946_684_800  # Every compile starts at this time, 2000-01-01.
_TICK_NS = 1_000_000  # Each reading advances the clock, so a loop that waits for a time still ends.
_LONGEST_WAIT_SECONDS = 20 * 365 * 86_400
_UNAME = struct.pack("65s" * 6, b"Linux", b"krepro", b"6.0.0", b"#1", b"x86_64", b"(none)")
_MEMORY = 64 << 30
_SYSINFO = struct.pack("4q6QH6xQQI4x", 0, 0, 0, 0, _MEMORY, _MEMORY, 0, 0, 0, 0, 1, 0, 0, 1)
_ONE_CORE = struct.pack("Q", 1)
_MOST_RANDOM_BYTES = 1 << 20  # This limits one call. The caller asks again for the rest.
_AT_SYSINFO_EHDR = 33
RANDOM_DEVICES = ("/dev/random", "/dev/urandom")
_DEVICE_BYTES = 1 << 16  # what can be read from a random device, each time that it is opened


def _syscall_stub(number: int) -> bytes:
    """Return the machine code of a function that only makes a system call."""
    return b"\xb8" + struct.pack("I", number) + b"\x0f\x05\xc3"  # mov eax, number; syscall; ret


# The C library first asks the vDSO for zero random bytes, to learn whether it can use that function.
# Our replacement refuses that request.
_IF_NOT_EMPTY = b"\x48\x85\xf6\x74\x08"  # test rsi, rsi; jz over the system call
_REFUSE = b"\x6a\xda\x58\xc3"  # return -ENOSYS
_REPLACEMENTS = {
    "__vdso_clock_gettime": _syscall_stub(syscalls.CLOCK_GETTIME),
    "__vdso_gettimeofday": _syscall_stub(syscalls.GETTIMEOFDAY),
    "__vdso_time": _syscall_stub(syscalls.TIME),
    "__vdso_getrandom": _IF_NOT_EMPTY + _syscall_stub(syscalls.GETRANDOM) + _REFUSE,
}


class FixedMachine:
    """The simulated machine that one group's compiles see."""

    def __init__(self) -> None:
        self._patches = _vdso_patches()
        self.has_refused_the_network = False
        self.reset(seed="")

    def reset(self, seed: str) -> None:
        """Restart the clock and reseed the random bytes, for a new import or a new object."""
        self._seed = seed
        self._readings = 0
        # Draws are counted for each size, so a library's own draws do not shift those of other sizes.
        self._draws: Counter[int] = Counter()

    def patch_vdso(self, call: Syscall) -> None:
        """Make the caller, and its later forks, ask the observer for the time and random bytes."""
        start = call.auxiliary_value(_AT_SYSINFO_EHDR)
        if not start:
            return
        for offset, code in self._patches:
            with contextlib.suppress(OSError):  # A hardened Linux forbids all writes to code.
                call.write_memory(start + offset, code)

    def answer(self, call: Syscall) -> int:
        """Perform one of `syscalls.MACHINE_CALLS` with fixed values, and return its result."""
        first, second, third, *_ = call.arguments
        match call.number:
            case syscalls.CLOCK_GETTIME:
                call.write_memory(second, struct.pack("qq", *self._read_clock()))
            case syscalls.GETTIMEOFDAY if first:
                seconds, nanoseconds = self._read_clock()
                call.write_memory(first, struct.pack("qq", seconds, nanoseconds // 1000))
            case syscalls.TIME:
                seconds, _ = self._read_clock()
                if first:
                    call.write_memory(first, struct.pack("q", seconds))
                return seconds
            case syscalls.GETRANDOM:
                content = self._random_bytes(min(second, _MOST_RANDOM_BYTES))
                call.write_memory(first, content)
                return len(content)
            case syscalls.UNAME:
                call.write_memory(first, _UNAME)
            case syscalls.SYSINFO:
                call.write_memory(first, _SYSINFO)
            case syscalls.SCHED_GETAFFINITY:
                call.write_memory(third, _ONE_CORE)
                return len(_ONE_CORE)
            case syscalls.SOCKET:
                # The C library tries a Unix socket whenever it looks up a user.
                self.has_refused_the_network |= first != socket.AF_UNIX
                return -errno.EACCES
        return 0

    def open_random_device(self, listener: Listener, call: Syscall) -> int:
        """Give the caller a file of seeded bytes in place of the device, and return its descriptor.

        Native libraries read the device, and torch cannot even be imported without it.
        """
        with open(create_memory_file("random"), "w+b", buffering=0) as file:
            file.write(self._random_bytes(_DEVICE_BYTES))
            file.seek(0)
            return listener.add_fd(call, file.fileno(), os.O_CLOEXEC)

    def translate_futex_deadline(self, call: Syscall) -> None:
        """Convert a futex's deadline from the fixed clock to the real clock, which Linux uses."""
        address = call.arguments[3]
        seconds, nanoseconds = struct.unpack("qq", call.read_memory(address, 16).ljust(16, b"\0"))
        # A deadline outside this range has already been converted, for an earlier attempt.
        if EPOCH <= seconds < EPOCH + _LONGEST_WAIT_SECONDS:
            wait = (seconds - EPOCH) * 10**9 + nanoseconds - self._readings * _TICK_NS
            call.write_memory(address, struct.pack("qq", *divmod(time.time_ns() + wait, 10**9)))

    def _read_clock(self) -> tuple[int, int]:
        """Advance the clock by one tick, and return its seconds and nanoseconds."""
        self._readings += 1
        return divmod(EPOCH * 10**9 + self._readings * _TICK_NS, 10**9)

    def _random_bytes(self, size: int) -> bytes:
        self._draws[size] += 1
        return hashlib.shake_128(f"{self._seed} {size} {self._draws[size]}".encode()).digest(size)


@functools.cache
def _vdso_patches() -> list[tuple[int, bytes]]:
    """Return each patch as its offset in the vDSO and its code. All processes share the offsets."""
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    start = getauxval(_AT_SYSINFO_EHDR)
    if not start:
        return []
    vdso = ctypes.CDLL("linux-vdso.so.1")
    patches = []
    for name, code in _REPLACEMENTS.items():
        if hasattr(vdso, name):
            address = ctypes.cast(vdso[name], ctypes.c_void_p).value or 0
            patches.append((address - start, code))
    return patches
