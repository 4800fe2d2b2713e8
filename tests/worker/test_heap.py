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
print(sum(0 <= libc.malloc(50_000) - block.value < 16 << 20 for _ in gaps))
"""


def test_new_memory_comes_from_the_block_and_not_from_older_gaps():
    in_the_block = subprocess.check_output([sys.executable, "-c", SCRIPT])
    assert int(in_the_block) >= 18  # The heap may have some room left after the block.
