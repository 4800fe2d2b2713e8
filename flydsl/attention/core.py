"""The loop over keys, with an online softmax.

Both products are computed transposed: scores as keys by queries, and the output as features by
queries. A lane then works on one query throughout, so the softmax's statistics are its own, and
the probabilities feed the second product straight from the registers.

Tensors are [batch, sequence, head, feature]. Scores are kept in base 2.
"""

import math
from dataclasses import dataclass
from typing import Any

import flydsl.expr as fx
from blocks.control import fold
from blocks.matrix import TILE, Mfma
from blocks.memory import address_of, extent, load_aligned, shared_array, store_aligned, stride
from blocks.reduce import vector_sum

from attention.spec import WAVES, Spec

VECTOR = 8
PADDING = 8  # elements after each LDS row, so that a column does not sit in one bank
LOG2_E, LN_2 = math.log2(math.e), math.log(2)
# With more registers than this for the query and the output, the query is read again in each step.
REGISTER_BUDGET = 160
# Weights are at most 1, and go to the matrix unit times this. In f16 a small one would else be
# subnormal, and so lose its digits, or on gfx90a all its value.
F16_WEIGHT_SCALE = 2.0**15


def exp2(value: fx.Float32) -> fx.Float32:
    return fx.Float32(fx.rocdl.exp2(value.ir_value().type, value.ir_value()))


def log2(value: fx.Float32) -> fx.Float32:
    return fx.Float32(fx.rocdl.log(value.ir_value().type, value.ir_value()))


def finite_or_zero(peak: fx.Float32) -> fx.Float32:
    """A fully masked row's peak is -inf, and -inf less -inf would be NaN."""
    return (peak == -math.inf).select(fx.Float32(0.0), peak)


def reciprocal_or_zero(total: fx.Float32) -> fx.Float32:
    return (total > 0.0).select(1.0 / total, fx.Float32(0.0))


@dataclass(frozen=True)
class Problem:
    q: fx.Tensor
    k: fx.Tensor
    v: fx.Tensor
    bias: fx.Tensor  # [batch, head, query, key]
    scale: fx.Float32
    causal_offset: fx.Int32  # query i sees the keys up to i + causal_offset

    @property
    def group(self) -> fx.Int32:
        """How many query heads share a head of keys and values."""
        return fx.Int32(fx.Uint32(extent(self.q, 2)) // fx.Uint32(extent(self.k, 2)))


class KeyTiles:
    """One step's keys, and its values transposed, in LDS. The workgroup fills them together."""

    def __init__(self, spec: Spec, unit: Mfma, problem: Problem, batch: Any, kv_head: Any) -> None:
        self._spec, self._unit, self._threads = spec, unit, WAVES * unit.lanes
        self._key_pitch, self._value_pitch = spec.head_dim + PADDING, spec.keys_per_step + PADDING
        allocator = fx.SharedAllocator()
        self._keys = shared_array(allocator, unit.dtype, spec.keys_per_step * self._key_pitch)
        self._values = shared_array(allocator, unit.dtype, spec.head_dim * self._value_pitch)
        self._last_key = extent(problem.k, 1) - 1
        self._sources = [
            (address_of(each, batch, 0, kv_head), stride(each, 1))
            for each in (problem.k, problem.v)
        ]

    def fill(self, first_key: fx.Int32) -> None:
        """A thread moves the same eight features of two adjacent keys, so values transpose in pairs."""
        per_row = self._spec.head_dim // VECTOR
        thread = fx.Int32(fx.thread_idx.x)
        feature = (thread & (per_row - 1)) * VECTOR
        own_row = 2 * (thread >> (per_row.bit_length() - 1))
        for first_row in range(0, self._spec.keys_per_step, 2 * self._threads // per_row):
            row = own_row + first_row
            # Past the end it reads the last key again. Those scores are masked.
            keys = [fx.Int64(fx.min(first_key + row + n, self._last_key)) for n in (0, 1)]
            (k0, k1), (v0, v1) = (
                [load_aligned(start + feature + key * step, VECTOR) for key in keys]
                for start, step in self._sources
            )
            key_slot = self._keys + (row * self._key_pitch + feature)
            store_aligned(key_slot, k0)
            store_aligned(key_slot + self._key_pitch, k1)
            value_slot = self._values + (feature * self._value_pitch + row)
            for n in range(VECTOR):
                store_aligned(value_slot + n * self._value_pitch, v0.shuffle(v1, [n, VECTOR + n]))

    def key_operands(self) -> Any:
        """A function from a first key and a first feature to a left operand."""
        return self._operands(self._keys, self._key_pitch, 0)

    def value_operands(self, first_feature: Any) -> Any:
        """Likewise from a first feature, counted from `first_feature`, and a first key."""
        return self._operands(self._values, self._value_pitch, first_feature)

    def _operands(self, tile: fx.Pointer, pitch: int, first_row: Any) -> Any:
        unit = self._unit
        start = tile + ((unit.left_row + first_row) * pitch + unit.first_depth)
        return lambda row, depth: load_aligned(start + (row * pitch + depth), unit.operand_length)


class Attention:
    """One lane's query against a range of keys, for `features` of the output from `first_feature`."""

    def __init__(
        self,
        spec: Spec,
        unit: Mfma,
        problem: Problem,
        place: tuple[Any, Any, Any, Any],
        first_feature: Any,
        features: int,
    ) -> None:
        """`place` is the batch and the head of keys, which a workgroup shares, then query and head."""
        batch, kv_head, query, head = place
        self._spec, self._unit, self._features = spec, unit, features
        self._tiles = KeyTiles(spec, unit, problem, batch, kv_head)
        self._key_operand = self._tiles.key_operands()
        self._value_operand = self._tiles.value_operands(first_feature)
        self._query = address_of(problem.q, batch, query, head) + unit.first_depth
        self._bias = address_of(problem.bias, batch, head, query) if spec.has_bias else None
        self._scale = problem.scale * LOG2_E
        self._last_key = self._last_visible = extent(problem.k, 1) - 1
        if spec.causal:
            self._last_visible = fx.min(self._last_key, query + problem.causal_offset)

    def over(self, first_key: Any, end_key: Any) -> tuple[list[fx.Vector], fx.Float32]:
        """The lane's run of each 16 features, and the log-sum-exp: 0 and -inf if no key is visible."""
        spec, unit = self._spec, self._unit
        registers = (spec.head_dim * unit.operand_length // 2 + self._features * unit.run) // TILE
        held = self._load_query() if registers <= REGISTER_BUDGET else None

        def step(key: fx.Int32, state: list[Any]) -> list[Any]:
            fx.barrier()  # the slowest wave may still be reading the last step's tiles
            self._tiles.fill(key)
            fx.barrier()
            return self._accumulate(self._scores(key, held), *state)

        start = [fx.Float32(-math.inf), fx.Float32(0.0), *[unit.zeros()] * (self._features // TILE)]
        peak, total, *output = fold(first_key, end_key, spec.keys_per_step, step, start)
        total = unit.across_column(total, fx.Float32.__add__)
        inverse = reciprocal_or_zero(self._as_multiplied(total))
        return [run * inverse for run in output], (peak + log2(total)) * LN_2

    def _as_multiplied(self, weight: Any) -> Any:
        return weight * F16_WEIGHT_SCALE if self._unit.dtype is fx.Float16 else weight

    def _load_query(self) -> list[fx.Vector]:
        return [self._query_operand(depth) for depth in range(0, self._spec.head_dim, TILE)]

    def _query_operand(self, depth: int) -> fx.Vector:
        return load_aligned(self._query + depth, self._unit.operand_length)

    def _scores(self, first_key: fx.Int32, held: list[fx.Vector] | None) -> list[fx.Vector]:
        spec, unit = self._spec, self._unit
        tiles = range(0, spec.keys_per_step, TILE)
        products = [unit.zeros()] * len(tiles)
        for depth in range(0, spec.head_dim, TILE):
            query = held[depth // TILE] if held else self._query_operand(depth)
            products = [
                unit.multiply_add(self._key_operand(tile, depth), query, product)
                for tile, product in zip(tiles, products, strict=True)
            ]
        steps = fx.Vector.from_elements(list(range(unit.run)), fx.Int32)
        masked = fx.Vector.filled(unit.run, -math.inf, fx.Float32)
        scores = []
        for tile, product in zip(tiles, products, strict=True):
            keys = steps + (first_key + unit.first_row + tile)
            score = product * self._scale
            if self._bias is not None:
                bias = [self._bias[key] for key in fx.min(keys, self._last_key)]
                score = score + fx.Vector.from_elements(bias, unit.dtype).to(fx.Float32) * LOG2_E
            scores.append((keys <= self._last_visible).select(score, masked))
        return scores

    def _accumulate(
        self, scores: list[fx.Vector], old_peak: fx.Float32, total: fx.Float32, *output: fx.Vector
    ) -> list[Any]:
        """`total` is this lane's share only: the lanes of a column add theirs up at the end."""
        unit, highest = self._unit, scores[0]
        for score in scores[1:]:
            highest = fx.maxnumf(highest, score)
        peak = old_peak
        for score in highest:
            peak = fx.maxnumf(peak, score)
        peak = unit.across_column(peak, fx.maxnumf)
        shift = finite_or_zero(peak)
        weights = [
            fx.Vector.from_elements(list(map(exp2, each - shift)), fx.Float32) for each in scores
        ]
        decay = exp2(old_peak - shift)
        operands = [unit.as_right_operand(self._as_multiplied(each)) for each in weights]
        runs = []
        for number, run in enumerate(output):
            run = run * decay
            for tile, operand in enumerate(operands):
                run = unit.multiply_add(
                    self._value_operand(number * TILE, tile * TILE), operand, run
                )
            runs.append(run)
        return [peak, total * decay + vector_sum(sum(weights[1:], weights[0])), *runs]
