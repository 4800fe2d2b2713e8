"""The calls to Linux that Python does not offer."""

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
_LARGE_LIBRARY = 16 << 20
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
    """For the large libraries that are loaded. Each fork has to map them anew, page by page.

    It is only advice, which an older Linux passes over.
    """
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as maps:
        for span, rights, *_, path in map(bytes.split, maps.readlines()):
            start, end = (int(address, 16) for address in span.split(b"-"))
            if path.startswith(b"/") and b"w" not in rights and end - start > _LARGE_LIBRARY:
                _LIBC.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def forgo_privileges() -> None:
    """Linux asks this of a process that restricts itself: no program that it runs gains any."""
    _LIBC.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))


def drop_capabilities() -> None:
    """Give up root's special rights. After `forgo_privileges`, no program gets them back."""
    system_call(_CAPSET, struct.pack("Ii", _CAPABILITIES_VERSION, 0), bytes(24))


def system_call(number: int, *arguments: int | bytes) -> int:
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = _LIBC.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
