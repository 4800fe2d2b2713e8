"""Describe what a matrix instruction computes, and build the record that `native/matrix.c` runs it by."""

import ctypes
import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from krepro.authoring.number_types import TYPES, Array
from krepro.engines.machine.instructions.layouts import (
    Shape,
    input_place,
    result_place,
    scale_place,
)
from krepro.engines.machine.native.library import fields
from krepro.isa.chips import MatrixLayout

# `enum Element` of native/matrix_elements.c
_ELEMENTS = "looked_up f16 bf16 f32 xf32 f64 i32 flushed_f16 flushed_bf16 flushed_f32".split()
_WIDE_STRIP = 16
# These are the sizes of the types that only matrix instructions have.
_BITS_OF_OTHER_TYPES = {"xf32": 32, "scale": 8, "index": 2}

# For each value of the modifier `blgp`, the lane from which a lane takes its part of B.
_B_LANES: tuple[Callable[[Array], Array], ...] = (
    lambda lane: lane,
    lambda lane: lane % 32,
    lambda lane: lane % 32 + 32,
    lambda lane: (lane + 16) % 64,
    lambda lane: lane % 16,
    lambda lane: lane % 16 + 16,
    lambda lane: lane % 16 + 32,
    lambda lane: lane % 16 + 48,
)


class _MatrixOperand(ctypes.Structure):
    _fields_ = (
        *fields(ctypes.c_void_p, "places values"),
        *fields(ctypes.c_uint32, "element bits strips strip_width"),
    )


class _Matrix(ctypes.Structure):
    _fields_ = (
        *fields(_MatrixOperand, "a b c indices a_scales b_scales"),
        *fields(ctypes.c_uint32, "blocks size depth needs_copies may_saturate"),
    )


@dataclass(frozen=True)
class Scales:
    """How an instruction scales its factors by powers of two."""

    depth: int  # this many consecutive values of k share a scale
    choices: tuple[int, ...]  # for A and for B, which of the sets in the register is used


@dataclass(frozen=True)
class Product:
    """All that defines a matrix instruction, except its registers.

    A sparse instruction stores only two of every four elements in a row of A. Each has an index of
    2 bits that says which of the four it is.
    """

    shape: Shape
    types: tuple[str, str, str]  # of A, of B, and of both C and D
    flushes: bool = False  # subnormal numbers count as zero, whatever the mode says
    shared_blocks: int = 1  # each group of this many blocks uses the A of one of them
    chosen_block: int = 0  # which one that is
    b_lanes: int = 0  # an index into _B_LANES
    result_shift: int = 0  # where a 16-bit result starts in its register
    index_shift: int | None = None  # where the indices start in their register, if A is sparse
    scales: Scales | None = None

    def places(self) -> dict[str, Array]:
        """Return the place of each element of each operand, by the operand's name in the C record.

        A place is a bit offset within the operand's registers. The arrays have the order of axes that
        `native/matrix.c` gives.
        """
        shape = self.shape
        _, b_bits, c_bits = map(bits_of, self.types)
        places = self._places_of_a()

        block, k, column = np.indices((shape.blocks, shape.depth, shape.size))
        lane, item = input_place(shape, b_bits, block, column, k)
        places["b"] = _encode_places(_B_LANES[self.b_lanes](lane), item * b_bits)

        block, row, column = np.indices((shape.blocks, shape.size, shape.size))
        lane, item = result_place(shape, c_bits, block, row, column)
        places["c"] = _encode_places(lane, item * c_bits + self.result_shift)

        if self.scales:
            group, outer = np.indices((shape.depth // self.scales.depth, shape.size))
            for name, choice in zip(("a_scales", "b_scales"), self.scales.choices, strict=True):
                lane, byte = scale_place(shape, choice, outer, group)
                places[name] = _encode_places(lane, 8 * byte)
        return places

    def _places_of_a(self) -> dict[str, Array]:
        """Return the places of the stored elements of A, and those of their indices if A is sparse."""
        shape, bits = self.shape, bits_of(self.types[0])
        if self.index_shift is not None:  # The stored elements lie like a dense matrix.
            shape = replace(shape, depth=shape.depth // 2)
        block, k, row = np.indices((shape.blocks, shape.depth, shape.size))
        block = block - block % self.shared_blocks + self.chosen_block
        lane, item = input_place(shape, bits, block, row, k)
        places = {"a": _encode_places(lane, item * bits)}
        if self.index_shift is not None:
            places["indices"] = _encode_places(lane, item * bits_of("index") + self.index_shift)
        return places


def bits_of(type_name: str) -> int:
    """Return the size of one element of a type."""
    return _BITS_OF_OTHER_TYPES.get(type_name) or TYPES[type_name].bits


def record_address(product: Product) -> int:
    """Return the address of a product's C record, which stays valid while the process lives."""
    record, _arrays = _c_record(product)
    return ctypes.addressof(record)


def _encode_places(lane: Array, bit: Array) -> Array:
    """Convert each element's lane and bit offset to a bit offset within the whole operand."""
    word = bit // 32 * 64 + lane
    return (word * 32 + bit % 32).astype(np.uint32)


@functools.cache
def _values_by_code(type_name: str) -> Array:
    """Return the value of each code of a small type. The cache keeps the table alive for the C code."""
    if type_name == "index":
        values = np.arange(4.0)
    elif type_name == "scale":  # This is the Open Compute Project's E8M0.
        values = np.append(np.ldexp(1.0, np.arange(255) - 127), np.nan)
    else:
        values = TYPES[type_name].every_value()
    return values.astype(np.float32)


@functools.cache
def _c_record(product: Product) -> tuple[_Matrix, list[Array]]:
    """Return a product's C record, and the arrays that it points to, which the cache keeps alive."""
    shape = product.shape
    record = _Matrix(
        blocks=shape.blocks,
        size=shape.size,
        depth=shape.depth,
        needs_copies=shape.layout is MatrixLayout.GFX11_WMMA,
        may_saturate=shape.layout is MatrixLayout.GFX1250_WMMA and product.types[2] != "f32",
    )
    types = dict(zip("abc", product.types, strict=True))
    types |= {"indices": "index", "a_scales": "scale", "b_scales": "scale"}
    arrays = []
    for name, places in product.places().items():
        type_name, operand = types[name], getattr(record, name)
        operand.strip_width = min(shape.size, _WIDE_STRIP)
        strips = places[..., :: operand.strip_width].copy()
        arrays.append(strips)
        operand.places, operand.strips = strips.ctypes.data, strips.size
        operand.bits = bits_of(type_name)
        if operand.bits < 16:
            operand.values = _values_by_code(type_name).ctypes.data
        else:
            element = f"flushed_{type_name}" if product.flushes else type_name
            operand.element = _ELEMENTS.index(element)
    return record, arrays
