"""Keep a block of huge pages ready for the memory that each object's process allocates.

A compile allocates 7 MB or more. In a fork those bytes would land in the free gaps of the server's
heap, and Linux would copy each 4 KB page of the gaps in a page fault of its own. So the server fills
the gaps, and holds one untouched block that each fork frees for itself. Only addresses change.

The block's alignment would make the low 21 bits of those addresses nearly the same in every worker.
An audit could then miss a compile that depends on them, so each server picks where its forks start.
"""

import ctypes
import functools
import mmap
import random
from typing import NamedTuple

from krepro.common.linux import keep_freed_memory

_HUGE_PAGE = 2 << 20
_BLOCK_BYTES = 8 * _HUGE_PAGE
_MOST_GAPS = 4096
_MADV_HUGEPAGE = 14

_LIBC = ctypes.CDLL(None)
_LIBC.malloc.restype = _LIBC.aligned_alloc.restype = ctypes.c_void_p


class Block(NamedTuple):
    """The memory that a server holds for its forks."""

    address: int | None  # None if there was no memory for it
    unused_bytes: int  # how much of its start a fork skips


@functools.cache
def reserve_block() -> Block:
    """Return the block. The first call allocates it, and fills the heap's gaps below it."""
    keep_freed_memory()  # Otherwise the block would be a mapping, and freeing it would unmap it.
    block = _LIBC.aligned_alloc(ctypes.c_size_t(_HUGE_PAGE), ctypes.c_size_t(_BLOCK_BYTES))
    if block:
        # A system without huge pages refuses this, and the block then has ordinary pages.
        _LIBC.madvise(ctypes.c_void_p(block), ctypes.c_size_t(_BLOCK_BYTES), _MADV_HUGEPAGE)
        _fill_gaps_below(block)
    return Block(block, random.SystemRandom().randrange(0, _HUGE_PAGE, mmap.PAGESIZE))


def release_block(block: Block) -> None:
    """Hand the block to the allocator. Call this once in a fork, and never in the server."""
    _LIBC.free(ctypes.c_void_p(block.address))
    _LIBC.malloc(ctypes.c_size_t(block.unused_bytes))


def _fill_gaps_below(address: int) -> None:
    """Allocate pages until the allocator has none left below an address. They are never used."""
    for _ in range(_MOST_GAPS):
        if not 0 < (_LIBC.malloc(ctypes.c_size_t(mmap.PAGESIZE)) or 0) < address:
            return
