"""Buffers with a guard on either side, so that a stray access is seen and named."""

import ctypes
import mmap

import numpy as np

from krepro.authoring.number_types import TYPES
from krepro.authoring.numerics import POISON, Array, Tensor

_LIBC = ctypes.CDLL(None)
_LIBC.mmap.restype = ctypes.c_ssize_t
_LIBC.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_LIBC.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_MAP_32BIT = 0x40
_ALIGNMENT = 16
MARGIN = 4096


class Buffer:
    """Its end touches a page that faults. The few bytes of slack around it are checked."""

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

    def fill(self, tensor: Tensor, codes: Array) -> None:
        bits = TYPES[tensor.dtype].bits
        if bits < 8:
            each_bit = np.unpackbits(codes.reshape(-1, 1), axis=1, count=bits, bitorder="little")
            self.bytes[:] = np.packbits(each_bit, bitorder="little")
        else:
            self.codes(tensor)[...] = codes

    def codes(self, tensor: Tensor) -> Array:
        """What it holds now, in the form of `codes_of`."""
        bits, stored = TYPES[tensor.dtype].bits, tensor.stored
        if bits >= 8:
            return self.bytes.view(f"u{stored.itemsize}").reshape(stored.shape)
        each_bit = np.unpackbits(self.bytes, count=stored.size * bits, bitorder="little")
        return np.packbits(each_bit.reshape(-1, bits), axis=1, bitorder="little").reshape(
            stored.shape
        )

    def with_margins(self) -> Array:
        """A copy for a device that has no guards of its own. Its bytes start at MARGIN."""
        return np.pad(self.bytes, MARGIN, constant_values=POISON)

    def take_back(self, copy: Array) -> str | None:
        """That copy, after a run. Returns where it was written and should not have been."""
        allowed = self.with_margins()
        if self.is_writable:
            self.bytes[:] = allowed[MARGIN:-MARGIN] = copy[MARGIN:-MARGIN]
        changed = np.flatnonzero(copy != allowed)
        return (
            place_in_words(self.name, self.size, int(changed[0]) - MARGIN) if changed.size else None
        )

    def allow_writes(self, allowed: bool) -> None:
        self.is_writable = allowed
        _LIBC.mprotect(self._start, self._length, mmap.PROT_READ | (allowed and mmap.PROT_WRITE))

    def stray_write(self) -> int | None:
        """The address of a changed byte in the slack."""
        for start, stop in ((self._offset + self.size, self._length), (0, self._offset)):
            changed = np.flatnonzero(self._pages[start:stop] != POISON)
            if changed.size:
                return int(self._start + start + changed[0])
        return None

    def describe(self, address: int) -> str | None:
        """Where an address lies, if it is in or near this buffer."""
        offset = address - self.address
        if not -self._guard - self._offset <= offset < self.size + self._guard:
            return None
        return place_in_words(self.name, self.size, offset)


def codes_of(tensor: Tensor) -> Array:
    """Its stored values as unsigned integers, in which a NaN equals itself."""
    return tensor.stored.view(f"u{tensor.stored.itemsize}")


def place_in_words(name: str, size: int, offset: int) -> str:
    """Of an access that is not allowed."""
    if offset < 0:
        return f"{-offset} bytes before the start of {name}"
    if offset >= size:
        return f"past the end of {name} ({size} bytes), at byte {offset}"
    return f"to {name}, an input, at byte {offset}"
