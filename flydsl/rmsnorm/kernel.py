"""RMSNorm forward: y = x * rsqrt(mean(x^2) + epsilon) * gamma, one workgroup a row."""

from dataclasses import dataclass
from typing import Any, Literal

import flydsl.compiler as flyc
import flydsl.expr as fx
from blocks.control import fold, repeat, when
from blocks.memory import DTYPES, Span, elements_per_access, extent, row_of, rows_are_aligned
from blocks.reduce import WorkgroupSum, vector_sum

from krepro.authoring.flydsl import tensor


@dataclass(frozen=True)
class Spec:
    dtype: Literal["bf16", "f16", "f32"]
    N: int | None  # None: the width is read at run time
    block_threads: int = 256
    scale_f32: int = 0
    store_rstd: int = 0


def supports(spec: Spec, arch: str) -> tuple[bool, str]:
    if spec.N is not None and (spec.N <= 0 or spec.N % 8):
        return False, "a baked N must be a positive multiple of 8; use null for any width"
    if spec.block_threads not in (128, 256, 512, 1024):
        return False, "block_threads must be 128, 256, 512 or 1024"
    return True, ""


class Row:
    """One workgroup's row. Thread t takes the t-th vector of each tile, so accesses coalesce."""

    def __init__(self, spec: Spec, x: Any, gamma: Any, rstd: Any, y: Any, epsilon: Any) -> None:
        self.spec, self.rstd, self.epsilon = spec, rstd, epsilon
        self.thread, self.index = fx.Int32(fx.thread_idx.x), fx.Int32(fx.block_idx.x)
        self.width = spec.N or extent(x, 1)
        self.x = row_of(x, self.index, self.width)
        self.y = row_of(y, self.index, self.width)
        self.gamma = Span(gamma.iter, self.width)
        self.workgroup_sum = WorkgroupSum(fx.SharedAllocator(), spec.block_threads)

    def normalise_in_registers(self, count: int) -> None:
        """With a baked width the row is read once, and waits in registers for its scale."""
        tile = self.spec.block_threads * count
        columns = [self.thread * count + first for first in range(0, self.width, tile)]
        stored = [self.x.load(column, count) for column in columns]
        squares = fx.Vector.filled(count, 0.0, fx.Float32)
        for vector in stored:
            values = vector.to(fx.Float32)
            squares = fx.math.fma(values, values, squares)
        scale = self._inverse_rms(squares)
        for column, vector in zip(columns, stored, strict=True):
            self._write(column, vector.to(fx.Float32), scale)

    def normalise_in_two_passes(self, count: int) -> None:
        """Any width: read the row for its squares, and again, from the cache, to scale it."""
        columns = (self.thread * count, self.width, self.spec.block_threads * count)

        def accumulate(column: fx.Int32, squares: fx.Vector) -> fx.Vector:
            values = self.x.load_f32(column, count)
            return fx.math.fma(values, values, squares)

        squares = fold(*columns, accumulate, fx.Vector.filled(count, 0.0, fx.Float32))
        scale = self._inverse_rms(squares)
        repeat(*columns, lambda column: self._write(column, self.x.load_f32(column, count), scale))

    def _inverse_rms(self, squares: fx.Vector) -> fx.Float32:
        mean = self.workgroup_sum(vector_sum(squares)) / fx.Float32(self.width)
        scale = fx.math.rsqrt(mean + self.epsilon)
        if self.spec.store_rstd:
            when(self.thread == 0, lambda: (self.rstd.iter + self.index).store(scale))
        return scale

    def _write(self, column: fx.Int32, values: fx.Vector, scale: fx.Float32) -> None:
        self.y.store(column, values * scale * self.gamma.load_f32(column, values.numel))


@flyc.kernel
def rmsnorm_kernel(
    x: fx.Tensor,
    gamma: fx.Tensor,
    rstd: fx.Tensor,
    y: fx.Tensor,
    epsilon: fx.Float32,
    spec: fx.Constexpr,
) -> None:
    row = Row(spec, x, gamma, rstd, y, epsilon)
    count = elements_per_access(x.dtype)
    if fx.const_expr(spec.N is not None):
        row.normalise_in_registers(count)
    else:
        aligned = rows_are_aligned(row.width, x, y)
        when(aligned, lambda: row.normalise_in_two_passes(count))
        when(~aligned, lambda: row.normalise_in_two_passes(1))


@flyc.jit
def launch(
    x: fx.Tensor,
    gamma: fx.Tensor,
    rstd: fx.Tensor,
    y: fx.Tensor,
    epsilon: fx.Float32,
    spec: fx.Constexpr,
) -> None:
    kernel = rmsnorm_kernel(x, gamma, rstd, y, epsilon, spec)
    kernel.launch(grid=(extent(x, 0), 1, 1), block=(spec.block_threads, 1, 1))


def build(spec: Spec, arch: str) -> None:
    dtype = DTYPES[spec.dtype]
    gamma = tensor(fx.Float32 if spec.scale_f32 else dtype, rank=1)
    launch(
        tensor(dtype, rank=2), gamma, tensor(fx.Float32, rank=1), tensor(dtype, rank=2), 0.0, spec
    )
