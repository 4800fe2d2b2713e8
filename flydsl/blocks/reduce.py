"""Sums over a wave and over a workgroup, always in the same order."""

import flydsl.expr as fx

from blocks.control import when
from blocks.memory import shared_array


def vector_sum(values: fx.Vector) -> fx.Float32:
    return values.reduce(fx.ReductionOp.ADD)


def wave_sum(value: fx.Float32) -> fx.Float32:
    """A butterfly, after which every lane holds the total."""
    lanes = fx.num_warp_threads()
    distance = lanes // 2
    while distance:
        value = value + value.shuffle_xor(distance, lanes)
        distance //= 2
    return value


class WorkgroupSum:
    """Each wave leaves its total in LDS, and every thread adds those up: one barrier a sum."""

    def __init__(self, allocator: fx.SharedAllocator, threads: int) -> None:
        self._waves = threads // fx.num_warp_threads()
        self._totals = shared_array(allocator, fx.Float32, self._waves)

    def __call__(self, value: fx.Float32) -> fx.Float32:
        """Put a barrier between two sums, or a fast wave overwrites what a slow one still reads."""
        thread, lanes = fx.Uint32(fx.thread_idx.x), fx.num_warp_threads()
        total = wave_sum(value)
        when(thread % lanes == 0, lambda: (self._totals + fx.Int32(thread // lanes)).store(total))
        fx.barrier()
        return vector_sum(self._totals.load(fx.Vector[fx.Float32, self._waves]))
