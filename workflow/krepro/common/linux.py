"""Wrappers for the Linux system calls that Python does not offer."""

import contextlib
import ctypes
import os
import signal
import struct

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38
_MADV_COLLAPSE = 25
_CAPSET, _CAPABILITIES_VERSION = 126, 0x20080522
_MEMFD_CREATE, _MFD_CLOEXEC = 319, 1
_LARGE_LIBRARY_BYTES = 16 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LIBC = ctypes.CDLL(None, use_errno=True)


def die_with(parent: int) -> None:
    """End this process when its parent ends."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends."""
    _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def prefer_huge_pages() -> None:
    """Ask Linux to use huge pages for the large shared libraries that are loaded.

    Each fork has to map those libraries again, page by page. An older Linux ignores the request.
    """
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for span, rights, *_, path in map(bytes.split, maps.readlines()):
            start, end = (int(address, 16) for address in span.split(b"-"))
            if path.startswith(b"/") and b"w" not in rights and end - start > _LARGE_LIBRARY_BYTES:
                _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def keep_freed_memory() -> None:
    """Make glibc's allocator reuse large freed blocks, instead of returning them to Linux.

    Each page that Linux hands out again costs a fault, and NumPy frees an array at every operation.
    """
    _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # glibc accepts no more
    _LIBC.mallopt(_M_TRIM_THRESHOLD, 256 << 20)


def forgo_privileges() -> None:
    """Prevent this process from gaining privileges through any program that it runs.

    Linux requires this before a process may restrict itself with seccomp or Landlock.
    """
    _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def drop_capabilities() -> None:
    """Drop root's capabilities. After `forgo_privileges`, no program can regain them."""
    system_call(_CAPSET, struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))


def create_memory_file(name: str) -> int:
    """Return the descriptor of a new file in memory. Some builds of Python lack `os.memfd_create`."""
    return system_call(_MEMFD_CREATE, name.encode(), _MFD_CLOEXEC)


def system_call(number: int, *arguments: int | bytes) -> int:
    """Make a system call by its number and return the result. Raises OSError if it fails."""
    words = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = _LIBC.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
