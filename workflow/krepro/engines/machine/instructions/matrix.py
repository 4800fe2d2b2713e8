"""MFMA and WMMA. A mnemonic says all that `native/matrix.c` needs, with `layouts`."""

import ctypes
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from krepro.authoring.number_types import TYPES, Array
from krepro.engines.machine.instructions import Lowering, Machine
from krepro.engines.machine.instructions.chips import Generation
from krepro.engines.machine.instructions.layouts import Shape, input_place, result_place
from krepro.engines.machine.instructions.syntax import Instruction, Written
from krepro.engines.machine.native.library import fields
from krepro.engines.machine.native.steps import (
    Flag,
    Kind,
    MissingError,
    Operand,
    Source,
    Step,
    constant,
)

_ELEMENTS = ("looked up", "f32", "f64", "i32", "f16", "bf16")  # as in native/matrix.c
_MIXED_TYPES = ("fp8", "bf8", "fp6", "bf6", "fp4")  # as an `f8f6f4` instruction numbers them
_LEAST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126}

# The lane that B is read from, by `blgp`.
_B_LANES: tuple[Callable[[Array], Array], ...] = (
    lambda lane: lane,
    lambda lane: lane % 32,
    lambda lane: lane % 32 + 32,
    lambda lane: (lane + 16) % 64,
    *(functools.partial(lambda first, lane: lane % 16 + first, first) for first in (0, 16, 32, 48)),
)


class _Side(ctypes.Structure):
    _fields_ = (*fields(ctypes.c_void_p, "places values"), *fields(ctypes.c_uint32, "element bits"))


class _Matrix(ctypes.Structure):
    _fields_ = (
        *fields(_Side, "a b c"),
        *fields(ctypes.c_uint32, "blocks size depth flushes needs_equal_halves"),
    )


@dataclass(frozen=True)
class Product:
    """All of a matrix instruction but its registers."""

    shape: Shape
    types: tuple[str, str, str]  # of A, of B, and of C and D
    shared_blocks: int = 1  # so many blocks use the A of one of them
    chosen_block: int = 0
    b_lanes: int = 0
    result_shift: int = 0  # of each 16-bit result within its register

    @property
    def flushes(self) -> bool:
        """gfx90a takes subnormal numbers for zero in these, whatever the mode."""
        return self.shape.generation is Generation.GFX90A and self.types[0] in _LEAST_NORMAL

    def places(self) -> list[Array]:
        """Of A, B and C, as `native/matrix.c` wants them."""
        shape = self.shape
        a_bits, b_bits, c_bits = (TYPES[name].bits for name in self.types)
        block, row, k = np.indices((shape.blocks, shape.size, shape.depth))
        block = block - block % self.shared_blocks + self.chosen_block
        a_lane, a_item = input_place(shape, a_bits, block, row, k)
        block, k, column = np.indices((shape.blocks, shape.depth, shape.size))
        b_lane, b_item = input_place(shape, b_bits, block, column, k)
        c_lane, c_item = result_place(
            shape, c_bits, *np.indices((shape.blocks, shape.size, shape.size))
        )
        sides = (
            (a_lane, a_item * a_bits),
            (_B_LANES[self.b_lanes](b_lane), b_item * b_bits),
            (c_lane, c_item * c_bits + self.result_shift),
        )
        return [((bit // 32 * 64 + lane) * 32 + bit % 32).astype(np.uint32) for lane, bit in sides]


@functools.cache
def _values(name: str, flushes: bool) -> Array:
    with np.errstate(invalid="ignore"):  # a signalling NaN
        values = TYPES[name].every_value().astype(np.float32)
    return np.where(abs(values) < _LEAST_NORMAL[name], 0, values) if flushes else values


@functools.cache
def _in_memory(product: Product) -> tuple[_Matrix, list[Array]]:
    """With the arrays that it points to, which the cache keeps alive."""
    arrays = product.places()
    sides = []
    for at, name in enumerate(product.types):
        side = _Side(arrays[at].ctypes.data, bits=TYPES[name].bits)
        if at < 2 and side.bits <= 16:
            side.values = _values(name, product.flushes).ctypes.data
        else:
            side.element = _ELEMENTS.index(name)
        sides.append(side)
    shape = product.shape
    is_gfx11 = shape.generation is Generation.GFX11
    return _Matrix(*sides, shape.blocks, shape.size, shape.depth, product.flushes, is_gfx11), arrays


def mfma_product(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Product:
    size, result = int(found["size"]), found["result"]
    items = instruction.operands[0].plain.words * 32 // TYPES[result].bits
    shape = Shape(machine.chip.generation, size, int(found["depth"]), items * 64 // size**2)
    cbsz, blgp = instruction.number("cbsz"), instruction.number("blgp")
    if found["inputs"] == "f8f6f4":
        if max(cbsz, blgp) >= len(_MIXED_TYPES):
            raise MissingError("with that format")
        return Product(shape, (_MIXED_TYPES[cbsz], _MIXED_TYPES[blgp], result))
    chosen = instruction.number("abid")
    if not chosen < 1 << cbsz <= shape.blocks or (result == "f64" and (cbsz or blgp)):
        raise MissingError("with that broadcast")
    return Product(
        shape, (*_input_types(machine, found["inputs"]), result), 1 << cbsz, chosen, blgp
    )


def wmma_product(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Product:
    if machine.chip.wave_size != 32:
        raise MissingError("in a wave of 64")
    a, b = _input_types(machine, found["inputs"])
    if a.startswith("iu"):
        have_signs = instruction.numbers("neg_lo", [0, 0])[:2]
        a, b = (("i" if has_sign else "u") + a[2:] for has_sign in have_signs)
    shift = 16 * instruction.numbers("op_sel", [0])[-1]
    shape = Shape(machine.chip.generation, 16, int(found["depth"]))
    return Product(shape, (a, b, found["result"]), result_shift=shift)


def _input_types(machine: Machine, text: str) -> tuple[str, str]:
    first, _, second = text.removesuffix("_1k").partition("_")
    return (
        (machine.chip.small_float(first), machine.chip.small_float(second))
        if second
        else (first, first)
    )


def _scale(written: Written, byte: int) -> Operand:
    if isinstance(written.value, int):
        raise MissingError("with a whole number for a scale")
    return written.plain.field(23 if isinstance(written.value, float) else 8 * byte, 8)


def _multiply(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    is_wmma = instruction.name.startswith("v_wmma")
    product = (wmma_product if is_wmma else mfma_product)(machine, instruction, found)
    output, a, b, c, *scales = instruction.operands
    result = output.plain
    added = c.plain if isinstance(c.value, Operand) else c.read_as(product.types[2].upper())
    if product.shape.generation is Generation.GFX11 and TYPES[product.types[2]].bits == 16:
        result, added = (each.field(product.result_shift, 16) for each in (result, added))
    if not a.plain.source == b.plain.source == Source.REGISTER:
        raise MissingError("with a constant factor")

    inputs = [a.plain, b.plain, added]
    if scales:
        low, high = (instruction.numbers(name, [0, 0]) for name in ("op_sel", "op_sel_hi"))
        inputs += [_scale(scales[at], low[at] + 2 * high[at]) for at in (0, 1)]
    matrix, _ = _in_memory(product)
    flags = Flag.CLAMPS * (product.types[2] == "i32" and instruction.flag("clamp"))
    yield Step(
        Kind.MULTIPLY, inputs, [result], constant(-1, 2), ctypes.addressof(matrix), flags=flags
    )


_INPUTS = r"f64|f32|f16|bf16|bf16_1k|i8|iu8|iu4|(?:fp8|bf8)_(?:fp8|bf8)|f8f6f4"
PATTERN = (
    r"v_(?:mfma|mfma_scale|wmma)_(?P<result>[a-z]+\d+)_(?P<size>\d+)x\d+x(?P<depth>\d+)"
    rf"(?:_\d+b)?_?(?P<inputs>{_INPUTS})"
)

LOWERINGS: dict[str, Lowering] = {PATTERN: _multiply}
