"""Answer a compile's questions about the machine with fixed values.

Those are the time of day, random bytes, the machine's name, its cores and its memory. There is no
network. Linux gives the first two through the vDSO, a library that makes no system call, so the
observer replaces those of its functions in each process. See vdso(7).
"""

import contextlib
import ctypes
import errno
import functools
import hashlib
import socket
import struct
import time
from collections import Counter

from krepro.worker.observation import calls
from krepro.worker.observation.seccomp import Call

EPOCH = 946_684_800  # 2000-01-01, at which every compile starts
_TICK_NS = 1_000_000  # for each reading, so that a loop which waits for a time still ends
_LONGEST_WAIT = 20 * 365 * 86_400
_UNAME = struct.pack("65s" * 6, b"Linux", b"krepro", b"6.0.0", b"#1", b"x86_64", b"(none)")
_MEMORY = 64 << 30
_SYSINFO = struct.pack("4q6QH6xQQI4x", 0, 0, 0, 0, _MEMORY, _MEMORY, 0, 0, 0, 0, 1, 0, 0, 1)
_ONE_CORE = struct.pack("Q", 1)
_MOST_RANDOM_BYTES = 1 << 20  # in one call; the caller asks again for the rest
_AT_SYSINFO_EHDR = 33


def _system_call(number: int) -> bytes:
    return b"\xb8" + struct.pack("I", number) + b"\x0f\x05\xc3"  # mov eax, number; syscall; ret


# The C library first asks for no bytes, to learn whether it can use this function. That is refused.
_IF_NOT_EMPTY, _REFUSE = b"\x48\x85\xf6\x74\x08", b"\x6a\xda\x58\xc3"  # test, jz; return -ENOSYS
_REPLACEMENTS = {
    "__vdso_clock_gettime": _system_call(calls.CLOCK_GETTIME),
    "__vdso_gettimeofday": _system_call(calls.GETTIMEOFDAY),
    "__vdso_time": _system_call(calls.TIME),
    "__vdso_getrandom": _IF_NOT_EMPTY + _system_call(calls.GETRANDOM) + _REFUSE,
}


class Machine:
    """The machine as one group's compiles see it."""

    def __init__(self) -> None:
        self._patches = _vdso_patches()
        self.has_refused_the_network = False
        self.begin("")

    def begin(self, seed: str) -> None:
        """Start the clock and the random bytes again, for one import or one object."""
        self._seed = seed
        self._readings = 0
        self._draws: Counter[int] = Counter()  # by size, so that a library's own shift no others

    def take_over_the_vdso(self, call: Call) -> None:
        """Make a process ask the observer for the time. Its forks then do so too."""
        start = call.auxiliary_value(_AT_SYSINFO_EHDR)
        for offset, code in self._patches if start else ():
            with contextlib.suppress(OSError):  # a hardened Linux lets nobody write to code
                call.write(start + offset, code)

    def answer(self, call: Call) -> int:
        """Return the result of one of `calls.ABOUT_THE_MACHINE`."""
        first, second, third, *_ = call.arguments
        match call.number:
            case calls.CLOCK_GETTIME:
                call.write(second, struct.pack("qq", *self._now()))
            case calls.GETTIMEOFDAY if first:
                seconds, nanoseconds = self._now()
                call.write(first, struct.pack("qq", seconds, nanoseconds // 1000))
            case calls.TIME:
                seconds, _ = self._now()
                if first:
                    call.write(first, struct.pack("q", seconds))
                return seconds
            case calls.GETRANDOM:
                content = self._random_bytes(min(second, _MOST_RANDOM_BYTES))
                call.write(first, content)
                return len(content)
            case calls.UNAME:
                call.write(first, _UNAME)
            case calls.SYSINFO:
                call.write(first, _SYSINFO)
            case calls.SCHED_GETAFFINITY:
                call.write(third, _ONE_CORE)
                return len(_ONE_CORE)
            case calls.SOCKET:
                # The C library tries a Unix socket whenever it looks up a user.
                self.has_refused_the_network |= first != socket.AF_UNIX
                return -errno.EACCES
        return 0

    def move_the_deadline(self, call: Call) -> None:
        """Turn a futex's deadline on the fixed clock into one on the real clock, by which Linux waits."""
        address = call.arguments[3]
        seconds, nanoseconds = struct.unpack("qq", call.read(address, 16).ljust(16, b"\0"))
        if EPOCH <= seconds < EPOCH + _LONGEST_WAIT:  # and was not moved for an earlier try
            wait = (seconds - EPOCH) * 10**9 + nanoseconds - self._readings * _TICK_NS
            call.write(address, struct.pack("qq", *divmod(time.time_ns() + wait, 10**9)))

    def _now(self) -> tuple[int, int]:
        self._readings += 1
        return divmod(EPOCH * 10**9 + self._readings * _TICK_NS, 10**9)

    def _random_bytes(self, size: int) -> bytes:
        self._draws[size] += 1
        return hashlib.shake_128(f"{self._seed} {size} {self._draws[size]}".encode()).digest(size)


@functools.cache
def _vdso_patches() -> list[tuple[int, bytes]]:
    """Return each replacement with its offset in the vDSO, which is the same in every process."""
    getauxval = ctypes.CDLL(None).getauxval
    getauxval.restype = ctypes.c_ulong
    start = getauxval(_AT_SYSINFO_EHDR)
    if not start:
        return []
    vdso = ctypes.CDLL("linux-vdso.so.1")
    return [
        ((ctypes.cast(vdso[name], ctypes.c_void_p).value or 0) - start, code)
        for name, code in _REPLACEMENTS.items()
        if hasattr(vdso, name)
    ]
