"""Buffers with a guard on either side, so that a stray access is seen and named."""

import ctypes
import mmap

import numpy as np

from krepro.authoring.numerics import POISON, Array

_LIBC = ctypes.CDLL(None)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_LIBC.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_MAP_32BIT = 0x40
_ALIGNMENT = 16


class Region:
    """A buffer whose end touches a page that faults. The few bytes of slack around it are checked."""

    def __init__(self, name: str, size: int, *, is_lds: bool = False) -> None:
        self.name = name
        self.size = size
        # Kernels keep LDS addresses in 32 bits.
        self._guard, flags = (1 << 20, _MAP_32BIT) if is_lds else (32 << 20, 0)
        self._length = size + -size % mmap.PAGESIZE + mmap.PAGESIZE
        flags |= mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        reserved = _LIBC.mmap(None, self._length + 2 * self._guard, 0, flags, -1, 0)
        if reserved == -1:
            raise MemoryError
        self._start = reserved + self._guard
        self.allow_writes(True)
        self._pages = np.ctypeslib.as_array(
            (ctypes.c_uint8 * self._length).from_address(self._start)
        )
        self._offset = (self._length - size) // _ALIGNMENT * _ALIGNMENT
        self.address: int = self._start + self._offset
        self.bytes: Array = self._pages[self._offset : self._offset + size]
        self._pages[: self._offset] = self._pages[self._offset + size :] = POISON

    def allow_writes(self, allowed: bool) -> None:
        _LIBC.mprotect(self._start, self._length, mmap.PROT_READ | (allowed and mmap.PROT_WRITE))

    def stray_write(self) -> int | None:
        """The address of a changed byte in the slack."""
        for start, stop in ((self._offset + self.size, self._length), (0, self._offset)):
            changed = np.flatnonzero(self._pages[start:stop] != POISON)
            if changed.size:
                return int(self._start + start + changed[0])
        return None

    def describe(self, address: int) -> str | None:
        """Where an address lies, if it is in or near this region."""
        offset = address - self.address
        if not -self._guard - self._offset <= offset < self.size + self._guard:
            return None
        if offset < 0:
            return f"{-offset} bytes before the start of {self.name}"
        if offset >= self.size:
            return f"past the end of {self.name}, at byte {offset} of {self.size}"
        return f"to {self.name}, an input, at byte {offset}"
