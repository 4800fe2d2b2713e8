"""Attention for few queries and many keys, which are split among workgroups and merged after.

A workgroup's 16 rows are the queries of every head that shares its keys, so keys are read once for
the whole group. Each wave makes a quarter of the features.
"""

import math

import flydsl.compiler as flyc
import flydsl.expr as fx
from blocks.control import fold, when
from blocks.matrix import TILE, matrix_unit
from blocks.memory import DTYPES, address_of, extent, store_aligned

from attention.core import (
    LN_2,
    LOG2_E,
    Attention,
    Problem,
    exp2,
    finite_or_zero,
    log2,
    reciprocal_or_zero,
)
from attention.spec import WAVES, Spec
from attention.spec import supports as supports
from krepro.authoring.flydsl import tensor


def workspace_row(q_or_o: fx.Tensor, batch: fx.Int32, query: fx.Int32, head: fx.Int32) -> fx.Int32:
    return (batch * extent(q_or_o, 1) + query) * extent(q_or_o, 2) + head


def attend(
    spec: Spec, arch: str, problem: Problem, partial_o: fx.Tensor, partial_lse: fx.Tensor
) -> None:
    unit = matrix_unit(arch)(problem.q.dtype)
    split, tile, batch = (
        fx.Int32(index) for index in (fx.block_idx.x, fx.block_idx.y, fx.block_idx.z)
    )
    kv_heads, group = fx.Uint32(extent(problem.k, 2)), problem.group
    kv_head, rows = fx.Int32(fx.Uint32(tile) % kv_heads), group * extent(problem.q, 1)
    row = fx.Int32(fx.Uint32(tile) // kv_heads) * TILE + unit.column
    query, member = map(fx.Int32, divmod(fx.Uint32(fx.min(row, rows - 1)), fx.Uint32(group)))
    head = kv_head * group + member

    keys = extent(problem.k, 1)
    steps = fx.ceildiv(fx.Uint32(keys), fx.Uint32(spec.keys_per_step))
    share = fx.Int32(fx.ceildiv(steps, fx.Uint32(extent(partial_lse, 1)))) * spec.keys_per_step
    features, wave = spec.head_dim // WAVES, fx.Int32(fx.thread_idx.x) // unit.lanes
    attention = Attention(
        spec, unit, problem, (batch, kv_head, query, head), wave * features, features
    )
    output, log_sum = attention.over(split * share, fx.min(keys, (split + 1) * share))

    def write() -> None:
        place = workspace_row(problem.q, batch, query, head)
        start = address_of(partial_o, place, split) + (wave * features + unit.first_row)
        for number, run in enumerate(output):
            store_aligned(start + number * TILE, run)
        is_first = (wave == 0) & (unit.group == 0)
        when(is_first, lambda: (address_of(partial_lse, place) + split).store(log_sum))

    when(row < rows, write)


@flyc.kernel
def sdpa_decode_kernel(
    q: fx.Tensor,
    k: fx.Tensor,
    v: fx.Tensor,
    bias: fx.Tensor,
    partial_o: fx.Tensor,
    partial_lse: fx.Tensor,
    scale: fx.Float32,
    causal_offset: fx.Int32,
    spec: fx.Constexpr,
    arch: fx.Constexpr,
) -> None:
    attend(spec, arch, Problem(q, k, v, bias, scale, causal_offset), partial_o, partial_lse)


@flyc.kernel
def sdpa_decode_merge_kernel(
    partial_o: fx.Tensor, partial_lse: fx.Tensor, o: fx.Tensor, lse: fx.Tensor, store_lse: fx.Int32
) -> None:
    """A workgroup for each query and head, and a thread for each feature. An empty split weighs 0."""
    query, head, batch = (
        fx.Int32(index) for index in (fx.block_idx.x, fx.block_idx.y, fx.block_idx.z)
    )
    feature, splits = fx.Int32(fx.thread_idx.x), extent(partial_lse, 1)
    place = workspace_row(o, batch, query, head)
    log_sums = address_of(partial_lse, place)
    peak = fold(
        0, splits, 1, lambda split, most: fx.maxnumf(most, log_sums[split]), fx.Float32(-math.inf)
    )
    shift = finite_or_zero(peak)

    def add_split(split: fx.Int32, sums: list[fx.Float32]) -> list[fx.Float32]:
        weight = exp2((log_sums[split] - shift) * LOG2_E)
        return [sums[0] + weight, sums[1] + weight * address_of(partial_o, place, split)[feature]]

    total, value = fold(0, splits, 1, add_split, [fx.Float32(0.0), fx.Float32(0.0)])
    (address_of(o, batch, query, head) + feature).store(
        (value * reciprocal_or_zero(total)).to(o.dtype)
    )
    wanted = (store_lse != 0) & (feature == 0)
    when(wanted, lambda: (address_of(lse, batch, head) + query).store(peak + log2(total) * LN_2))


@flyc.jit
def launch(
    q: fx.Tensor,
    k: fx.Tensor,
    v: fx.Tensor,
    bias: fx.Tensor,
    partial_o: fx.Tensor,
    partial_lse: fx.Tensor,
    o: fx.Tensor,
    lse: fx.Tensor,
    scale: fx.Float32,
    causal_offset: fx.Int32,
    store_lse: fx.Int32,
    spec: fx.Constexpr,
    arch: fx.Constexpr,
) -> None:
    kv_heads, splits = extent(k, 2), extent(partial_lse, 1)
    tiles = fx.ceildiv(extent(q, 2) // kv_heads * extent(q, 1), TILE)
    sdpa_decode_kernel(
        q, k, v, bias, partial_o, partial_lse, scale, causal_offset, spec, arch
    ).launch(
        grid=(splits, tiles * kv_heads, extent(q, 0)), block=(WAVES * matrix_unit(arch).lanes, 1, 1)
    )
    batch, queries, heads = (extent(o, axis) for axis in range(3))
    sdpa_decode_merge_kernel(partial_o, partial_lse, o, lse, store_lse).launch(
        grid=(queries, heads, batch), block=(spec.head_dim, 1, 1)
    )


def build(spec: Spec, arch: str) -> None:
    q, k, v, bias, o = (tensor(DTYPES[spec.dtype], rank=4) for _ in range(5))
    partial_o, partial_lse, lse = (tensor(fx.Float32, rank=rank) for rank in (3, 2, 3))
    launch(q, k, v, bias, partial_o, partial_lse, o, lse, 1.0, 0, 0, spec, arch)
