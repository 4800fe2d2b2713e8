"""RMSNorm backward. With h = x * inv_rms:

    dx = (dy * gamma - h * mean(dy * gamma * h)) * inv_rms        dgamma = sum over rows of dy * h

The first kernel gives dx, and each workgroup's share of dgamma as a row of the workspace. The
second adds those rows up. No atomics are used, so the order of every sum is fixed.
"""

from dataclasses import dataclass
from typing import Literal

import flydsl.compiler as flyc
import flydsl.expr as fx
from blocks.control import fold, when
from blocks.memory import (
    DTYPES,
    Span,
    address_of,
    elements_per_access,
    extent,
    row_of,
    rows_are_aligned,
    shared_array,
)
from blocks.reduce import WorkgroupSum, vector_sum

from krepro.authoring.flydsl import tensor

THREADS = 512
REDUCE_THREADS, REDUCE_COLUMNS = 256, 64
WIDEST_ROW = 16384  # a row's share of dgamma stays in registers


@dataclass
class Spec:
    dtype: Literal["bf16", "f16", "f32"]
    N: int | None  # None: any width up to n_max, read at run time
    n_max: int | None = None
    scale_f32: int = 0

    def __post_init__(self) -> None:
        self.n_max = self.n_max or self.N


def supports(spec: Spec, arch: str) -> tuple[bool, str]:
    if spec.N is not None and (spec.N % 8 or spec.n_max != spec.N):
        return False, "a baked N must be a multiple of 8, and equal n_max"
    return 0 < (spec.n_max or 0) <= WIDEST_ROW, f"n_max must be given, and at most {WIDEST_ROW}"


class Columns:
    """The columns that one thread owns, as vectors: adjacent ones, or else one in every THREADS."""

    def __init__(self, widest: int, count: int, *, adjacent: bool) -> None:
        thread = fx.Int32(fx.thread_idx.x)
        self._count, self._adjacent = (
            min(count, count if adjacent else -(-widest // THREADS)),
            adjacent,
        )
        first = thread * count if adjacent else thread
        self.starts = [first + tile for tile in range(0, widest, THREADS * self._count)]

    def zeros(self) -> list[fx.Vector]:
        return [fx.Vector.filled(self._count, 0.0, fx.Float32)] * len(self.starts)

    def load(self, row: Span) -> list[fx.Vector]:
        if self._adjacent:
            return [row.load_f32(start, self._count) for start in self.starts]
        return [row.gather(start, self._count, THREADS).to(fx.Float32) for start in self.starts]

    def store(self, row: Span, vectors: list[fx.Vector]) -> None:
        for start, vector in zip(self.starts, vectors, strict=True):
            if self._adjacent:
                row.store(start, vector)
            else:
                row.scatter(start, vector, THREADS)


@flyc.kernel
def rmsnorm_bwd_partial_kernel(
    x: fx.Tensor,
    gamma: fx.Tensor,
    dy: fx.Tensor,
    dy_again: fx.Tensor,  # the provider passes it twice
    rstd: fx.Tensor,
    dx: fx.Tensor,
    workspace: fx.Tensor,
    rows: fx.Int32,
    spec: fx.Constexpr,
) -> None:
    width = extent(x, 1) if fx.const_expr(spec.N is None) else spec.N
    workgroup = fx.Int32(fx.block_idx.x)
    workgroup_sum = WorkgroupSum(fx.SharedAllocator(), THREADS)

    def run(columns: Columns) -> None:
        weights = columns.load(Span(gamma.iter, width))

        def one_row(row: fx.Int32, dgamma: list[fx.Vector]) -> list[fx.Vector]:
            inverse = rstd.iter[row]
            normalised = [values * inverse for values in columns.load(row_of(x, row, width))]
            upstream = columns.load(row_of(dy, row, width))
            weighted = list(map(fx.Vector.__mul__, upstream, weights))
            dgamma = list(map(fx.math.fma, upstream, normalised, dgamma))
            products = list(map(fx.Vector.__mul__, weighted, normalised))
            mean = workgroup_sum(vector_sum(sum(products[1:], products[0]))) / fx.Float32(width)
            gradients = [
                (w - h * mean) * inverse for w, h in zip(weighted, normalised, strict=True)
            ]
            columns.store(row_of(dx, row, width), gradients)
            fx.barrier()  # before the next row's sum
            return dgamma

        share = fold(workgroup, rows, extent(workspace, 0), one_row, columns.zeros())
        columns.store(row_of(workspace, workgroup, width), share)

    count = elements_per_access(x.dtype)
    if fx.const_expr(spec.N is not None):
        run(Columns(spec.N, count, adjacent=True))
    else:
        aligned = rows_are_aligned(width, x, dy, dx, workspace)
        when(aligned, lambda: run(Columns(spec.n_max, count, adjacent=True)))
        when(~aligned, lambda: run(Columns(spec.n_max, count, adjacent=False)))


@flyc.kernel
def rmsnorm_bwd_dweight_reduce_kernel(workspace: fx.Tensor, dgamma: fx.Tensor) -> None:
    """Four threads share a column. Each adds every fourth row, and the first adds their totals."""
    slices = REDUCE_THREADS // REDUCE_COLUMNS
    thread, width = fx.Int32(fx.thread_idx.x), extent(dgamma, 0)
    part, offset = thread // REDUCE_COLUMNS, thread % REDUCE_COLUMNS
    column = fx.Int32(fx.block_idx.x) * REDUCE_COLUMNS + offset
    inside = fx.min(column, width - 1)

    def add_row(row: fx.Int32, total: fx.Float32) -> fx.Float32:
        return total + address_of(workspace, row)[inside]

    totals = shared_array(fx.SharedAllocator(), fx.Float32, REDUCE_THREADS)
    totals[offset * slices + part] = fold(
        part, extent(workspace, 0), slices, add_row, fx.Float32(0.0)
    )
    fx.barrier()
    total = vector_sum((totals + offset * slices).load(fx.Vector[fx.Float32, slices]))
    when(
        (part == 0) & (column < width), lambda: (dgamma.iter + column).store(total.to(dgamma.dtype))
    )


@flyc.jit
def launch(
    x: fx.Tensor,
    gamma: fx.Tensor,
    dy: fx.Tensor,
    rstd: fx.Tensor,
    dx: fx.Tensor,
    dgamma: fx.Tensor,
    workspace: fx.Tensor,
    spec: fx.Constexpr,
) -> None:
    partial = rmsnorm_bwd_partial_kernel(x, gamma, dy, dy, rstd, dx, workspace, extent(x, 0), spec)
    partial.launch(grid=(extent(workspace, 0), 1, 1), block=(THREADS, 1, 1))
    rmsnorm_bwd_dweight_reduce_kernel(workspace, dgamma).launch(
        grid=(fx.ceildiv(extent(dgamma, 0), REDUCE_COLUMNS), 1, 1), block=(REDUCE_THREADS, 1, 1)
    )


def build(spec: Spec, arch: str) -> None:
    dtype = DTYPES[spec.dtype]
    x, dy, dx = (tensor(dtype, rank=2) for _ in range(3))
    gamma, dgamma = (tensor(fx.Float32 if spec.scale_f32 else dtype, rank=1) for _ in range(2))
    rstd, workspace = tensor(fx.Float32, rank=1), tensor(fx.Float32, rank=2)
    launch(x, gamma, dy, rstd, dx, dgamma, workspace, spec)
