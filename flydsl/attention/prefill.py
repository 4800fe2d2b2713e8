"""Attention forward. A workgroup takes 64 queries of one head, 16 to a wave."""

import flydsl.compiler as flyc
import flydsl.expr as fx
from blocks.control import when
from blocks.matrix import TILE, matrix_unit
from blocks.memory import DTYPES, address_of, extent, store_aligned

from attention.core import Attention, Problem
from attention.spec import WAVES, Spec
from attention.spec import supports as supports
from krepro.authoring.flydsl import tensor

QUERIES = WAVES * TILE


def attend(
    spec: Spec, arch: str, problem: Problem, o: fx.Tensor, lse: fx.Tensor, store_lse: fx.Int32
) -> None:
    unit = matrix_unit(arch)(o.dtype)
    block, head, batch = (
        fx.Int32(index) for index in (fx.block_idx.x, fx.block_idx.y, fx.block_idx.z)
    )
    queries, end_key = extent(problem.q, 1), extent(problem.k, 1)
    query = block * QUERIES + fx.Int32(fx.thread_idx.x) // unit.lanes * TILE + unit.column
    if spec.causal:
        end_key = fx.min(end_key, (block + 1) * QUERIES + problem.causal_offset)
    # Lanes past the last query repeat it, since the matrix instructions need the whole wave.
    place = (batch, head // problem.group, fx.min(query, queries - 1), head)
    output, log_sum = Attention(spec, unit, problem, place, 0, spec.head_dim).over(0, end_key)

    def write() -> None:
        start = address_of(o, batch, query, head) + unit.first_row
        for number, run in enumerate(output):
            store_aligned(start + number * TILE, run.to(o.dtype))
        wanted = (store_lse != 0) & (unit.group == 0)
        when(wanted, lambda: (address_of(lse, batch, head) + query).store(log_sum))

    when(query < queries, write)


@flyc.kernel
def sdpa_kernel(
    q: fx.Tensor,
    k: fx.Tensor,
    v: fx.Tensor,
    bias: fx.Tensor,
    o: fx.Tensor,
    lse: fx.Tensor,
    scale: fx.Float32,
    causal_offset: fx.Int32,
    store_lse: fx.Int32,
    spec: fx.Constexpr,
    arch: fx.Constexpr,
) -> None:
    attend(spec, arch, Problem(q, k, v, bias, scale, causal_offset), o, lse, store_lse)


@flyc.jit
def launch(
    q: fx.Tensor,
    k: fx.Tensor,
    v: fx.Tensor,
    bias: fx.Tensor,
    o: fx.Tensor,
    lse: fx.Tensor,
    scale: fx.Float32,
    causal_offset: fx.Int32,
    store_lse: fx.Int32,
    spec: fx.Constexpr,
    arch: fx.Constexpr,
) -> None:
    batch, queries, heads = (extent(q, axis) for axis in range(3))
    sdpa_kernel(q, k, v, bias, o, lse, scale, causal_offset, store_lse, spec, arch).launch(
        grid=(fx.ceildiv(queries, QUERIES), heads, batch),
        block=(WAVES * matrix_unit(arch).lanes, 1, 1),
    )


def build(spec: Spec, arch: str) -> None:
    q, k, v, bias, o = (tensor(DTYPES[spec.dtype], rank=4) for _ in range(5))
    launch(q, k, v, bias, o, tensor(fx.Float32, rank=3), 1.0, 0, 0, spec, arch)
