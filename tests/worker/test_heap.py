import subprocess
import sys

SCRIPT = """
import ctypes
from krepro.worker import heap

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
pieces = [libc.malloc(50_000) for _ in range(40)]
gaps = pieces[::2]
for gap in gaps:
    libc.free(ctypes.c_void_p(gap))
block = heap.reserve_block()
heap.release_block(block)
print(*(libc.malloc(50_000) - block.address for _ in gaps))
"""


def offsets_in_the_block():
    offsets = map(int, subprocess.check_output([sys.executable, "-c", SCRIPT]).split())
    return [offset for offset in offsets if 0 <= offset < 16 << 20]


def test_new_memory_comes_from_the_block_and_not_from_older_gaps():
    assert len(offsets_in_the_block()) >= 18  # The heap may have some room left after the block.


def test_new_memory_starts_on_another_page_in_each_process():
    first = offsets_in_the_block()[0]
    assert any(abs(offsets_in_the_block()[0] - first) > 100_000 for _ in range(10))
