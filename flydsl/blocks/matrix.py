"""A wave's 16x16x16 matrix instruction, with one shape of interface on three register layouts.

Every lane works on one column of the result, `lane % 16`, and holds a run of adjacent rows of it.
A result can become the right operand of the next product without leaving the registers.
"""

from typing import Any

import flydsl.expr as fx

TILE = 16


class Mfma:
    """CDNA. A wave of 64 holds each operand row, and each result column, in four runs of four."""

    lanes = 64
    run = operand_length = 4

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        lane = fx.Int32(fx.thread_idx.x) & (self.lanes - 1)
        self.column, self.group = lane & (TILE - 1), lane >> 4
        self.first_row = self.group * self.run
        # The row of the left operand that this lane supplies, and where its part of any row starts.
        self.left_row, self.first_depth = self.column, self.first_row

    def zeros(self) -> fx.Vector:
        return fx.Vector.filled(self.run, 0.0, fx.Float32)

    def multiply_add(self, left: fx.Vector, right: fx.Vector, total: fx.Vector) -> fx.Vector:
        if self.dtype is fx.Float16:
            result = fx.rocdl.mfma_f32_16x16x16f16(total.type, [left, right, total])
        else:
            operands = [left.bitcast(fx.Int16), right.bitcast(fx.Int16), total]
            result = fx.rocdl.mfma_f32_16x16x16bf16_1k(total.type, operands)
        return fx.Vector(result, self.run, fx.Float32)

    def as_right_operand(self, result: fx.Vector) -> fx.Vector:
        return result.to(self.dtype)

    def across_column(self, value: fx.Float32, combine: Any) -> fx.Float32:
        """Combine one value from each of the lanes that share a column."""
        distance = TILE
        while distance < self.lanes:
            value = combine(value, value.shuffle_xor(distance, self.lanes))
            distance *= 2
        return value


class Gfx12Wmma(Mfma):
    """A wave of 32, with two runs of eight. The hardware orders an operand's depth otherwise, but
    alike for both operands, so the product is the same."""

    lanes = 32
    run = operand_length = 8

    def multiply_add(self, left: fx.Vector, right: fx.Vector, total: fx.Vector) -> fx.Vector:
        if self.dtype is fx.Float16:
            operation = fx.rocdl.wmma_f32_16x16x16_f16(total.type, left, right, total)
        else:
            bits = left.bitcast(fx.Int16), right.bitcast(fx.Int16)
            operation = fx.rocdl.wmma_f32_16x16x16_bf16(total.type, *bits, total)
        return fx.Vector(operation.result, self.run, fx.Float32)


class Gfx11Wmma(Gfx12Wmma):
    """Both halves of the wave hold whole operand rows, and take the result's rows in turns."""

    operand_length = TILE

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        # Supplying the left rows shuffled makes each half's results adjacent, as on the others.
        self.left_row = (self.column & 1) * self.run + (self.column >> 1)
        self.first_depth = 0

    def as_right_operand(self, result: fx.Vector) -> fx.Vector:
        own = result.to(self.dtype).bitcast(fx.Int32)
        other = fx.Vector.from_elements(
            [word.shuffle_xor(TILE, self.lanes) for word in own], fx.Int32
        )
        order = list(range(2 * own.numel))
        words = (self.group == 0).select(own.shuffle(other, order), other.shuffle(own, order))
        return fx.Vector(words, len(order), fx.Int32).bitcast(self.dtype)


def matrix_unit(arch: str) -> type[Mfma]:
    return {"gfx11": Gfx11Wmma, "gfx12": Gfx12Wmma}.get(arch[:5], Mfma)
