"""Lower the dense matrix instructions, MFMA and WMMA, to steps for `native/matrix.c`."""

import ctypes
import functools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from krepro.authoring.number_types import TYPES, Array
from krepro.engines.machine.instructions.layouts import Shape, input_place, result_place
from krepro.engines.machine.instructions.machine import Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction, ParsedOperand
from krepro.engines.machine.native.library import fields
from krepro.engines.machine.native.steps import (
    Flag,
    Kind,
    NotModelledError,
    Operand,
    Source,
    Step,
    constant,
)
from krepro.isa.chips import MatrixLayout

_ELEMENTS = ("looked up", "f32", "f64", "i32", "f16", "bf16")  # `enum Element` of native/matrix.c
_MIXED_TYPES = ("fp8", "bf8", "fp6", "bf6", "fp4")  # as an `f8f6f4` instruction numbers them
_LEAST_NORMAL = {"f16": 2.0**-14, "bf16": 2.0**-126}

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
    _fields_ = (*fields(ctypes.c_void_p, "places values"), *fields(ctypes.c_uint32, "element bits"))


class _Matrix(ctypes.Structure):
    _fields_ = (
        *fields(_MatrixOperand, "a b c"),
        *fields(ctypes.c_uint32, "blocks size depth flushes needs_copies may_saturate"),
    )


@dataclass(frozen=True)
class Product:
    """All that defines a matrix instruction, except its registers."""

    shape: Shape
    types: tuple[str, str, str]  # of A, of B, and of both C and D
    flushes: bool = False  # subnormal numbers count as zero, whatever the mode says
    shared_blocks: int = 1  # each group of this many blocks uses the A of one of them
    chosen_block: int = 0  # which one that is
    b_lanes: int = 0  # an index into _B_LANES
    result_shift: int = 0  # where a 16-bit result starts in its register

    def places(self) -> list[Array]:
        """Return the place of each element of A, of B and of C, in the form of `native/matrix.c`."""
        shape = self.shape
        a_bits, b_bits, c_bits = (TYPES[name].bits for name in self.types)

        block, row, k = np.indices((shape.blocks, shape.size, shape.depth))
        block = block - block % self.shared_blocks + self.chosen_block
        a_lane, a_item = input_place(shape, a_bits, block, row, k)
        block, k, column = np.indices((shape.blocks, shape.depth, shape.size))
        b_lane, b_item = input_place(shape, b_bits, block, column, k)
        block, row, column = np.indices((shape.blocks, shape.size, shape.size))
        c_lane, c_item = result_place(shape, c_bits, block, row, column)
        return [
            _encode_places(a_lane, a_item * a_bits),
            _encode_places(_B_LANES[self.b_lanes](b_lane), b_item * b_bits),
            _encode_places(c_lane, c_item * c_bits + self.result_shift),
        ]


def _encode_places(lane: Array, bit: Array) -> Array:
    """Convert each element's lane and bit offset to a bit offset within the whole operand."""
    word = bit // 32 * 64 + lane
    return (word * 32 + bit % 32).astype(np.uint32)


@functools.cache
def _values_by_code(type_name: str, flushes: bool) -> Array:
    """Return the value of each code of a small type. The cache keeps the table alive for the C code."""
    with np.errstate(invalid="ignore"):  # Some codes are signalling NaNs.
        values = TYPES[type_name].every_value().astype(np.float32)
    return np.where(abs(values) < _LEAST_NORMAL[type_name], 0, values) if flushes else values


@functools.cache
def _c_record(product: Product) -> tuple[_Matrix, list[Array]]:
    """Return a product's C record, and the arrays that it points to, which the cache keeps alive."""
    places = product.places()
    operands = []
    for index, type_name in enumerate(product.types):
        operand = _MatrixOperand(places[index].ctypes.data, bits=TYPES[type_name].bits)
        is_a_factor = index < 2
        if is_a_factor and operand.bits <= 16:
            operand.values = _values_by_code(type_name, product.flushes).ctypes.data
        else:
            operand.element = _ELEMENTS.index(type_name)
        operands.append(operand)
    shape = product.shape
    record = _Matrix(
        *operands,
        blocks=shape.blocks,
        size=shape.size,
        depth=shape.depth,
        flushes=product.flushes,
        needs_copies=shape.layout is MatrixLayout.GFX11_WMMA,
        may_saturate=shape.layout is MatrixLayout.GFX1250_WMMA and product.types[2] != "f32",
    )
    return record, places


def product_of(machine: Machine, instruction: Instruction) -> Product:
    """Return the product that a matrix instruction computes, and take the modifiers that define it."""
    match = _MNEMONIC.fullmatch(instruction.name)
    assert match is not None
    if instruction.name.startswith("v_wmma"):
        return _wmma_product(machine, instruction, match)
    return _mfma_product(machine, instruction, match)


def _mfma_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    size, result = int(match["size"]), match["result"]
    results_per_lane = instruction.operands[0].untyped.words * 32 // TYPES[result].bits
    blocks = results_per_lane * 64 // size**2
    shape = Shape(MatrixLayout.MFMA, machine.wave_size, size, int(match["depth"]), blocks)
    cbsz, blgp = instruction.take_number("cbsz"), instruction.take_number("blgp")
    if match["inputs"] == "f8f6f4":  # Here the two modifiers give the types of A and B.
        if max(cbsz, blgp) >= len(_MIXED_TYPES):
            raise NotModelledError("with that format")
        return Product(shape, (_MIXED_TYPES[cbsz], _MIXED_TYPES[blgp], result))

    shared_blocks, chosen_block = 1 << cbsz, instruction.take_number("abid")
    if not chosen_block < shared_blocks <= blocks or (result == "f64" and (cbsz or blgp)):
        raise NotModelledError("with that broadcast")
    a, b = _input_types(machine, match["inputs"])
    flushes = machine.chip.flushes_in_products and a in _LEAST_NORMAL
    return Product(shape, (a, b, result), flushes, shared_blocks, chosen_block, b_lanes=blgp)


def _wmma_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    if match["inputs"] in ("f8f6f4", "f64"):
        raise NotModelledError
    layout = machine.chip.matrix_layout
    a, b = _input_types(machine, match["inputs"])
    if a.startswith("iu"):  # `neg_lo` says which factors have a sign.
        a_has_sign, b_has_sign, *negates_c = instruction.take_numbers("neg_lo", [0, 0])
        if any(negates_c):
            raise NotModelledError("with neg_lo")
        bits = a.removeprefix("iu")
        a = f"i{bits}" if a_has_sign else f"u{bits}"
        b = f"i{bits}" if b_has_sign else f"u{bits}"
    result_shift = 0
    if layout is MatrixLayout.GFX11_WMMA:
        result_shift = 16 * instruction.take_numbers("op_sel", [0])[-1]
    instruction.ignore("matrix_a_reuse", "matrix_b_reuse")  # They are hints for a cache.
    shape = Shape(layout, machine.wave_size, 16, int(match["depth"]))
    return Product(shape, (a, b, match["result"]), result_shift=result_shift)


def _input_types(machine: Machine, suffix: str) -> tuple[str, str]:
    """Return the types of A and B for the end of a mnemonic, such as `f16` or `fp8_bf8`."""
    first, _, second = suffix.removesuffix("_1k").partition("_")
    if not second:
        return first, first
    return machine.chip.small_float(first), machine.chip.small_float(second)


def _scale_exponent(parsed: ParsedOperand, byte: int) -> Operand:
    """Return the 8 bits that hold a scale: a byte of a register, or a float constant's exponent."""
    if isinstance(parsed.value, int):
        raise NotModelledError("with a whole number for a scale")
    return parsed.untyped.field(23 if isinstance(parsed.value, float) else 8 * byte, 8)


def _lower_product(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    product = product_of(machine, instruction)
    result_type = product.types[2]
    d, a, b, c, *scales = instruction.operands
    if not a.untyped.source == b.untyped.source == Source.REGISTER:
        raise NotModelledError("with a constant factor")
    output = d.untyped
    addend = c.untyped if isinstance(c.value, Operand) else c.read_as(result_type.upper())
    if product.shape.layout is MatrixLayout.GFX11_WMMA and TYPES[result_type].bits == 16:
        output = output.field(product.result_shift, 16)
        addend = addend.field(product.result_shift, 16)

    inputs = [a.untyped, b.untyped, addend]
    if scales:
        low_bits = instruction.take_numbers("op_sel", [0, 0])
        high_bits = instruction.take_numbers("op_sel_hi", [0, 0])
        for index in (0, 1):
            inputs.append(_scale_exponent(scales[index], low_bits[index] + 2 * high_bits[index]))
    flags = Flag.NONE
    if result_type == "i32" and instruction.take_flag("clamp"):
        flags = Flag.CLAMPS
    record, _places = _c_record(product)
    every_lane = constant(-1, 2)  # A matrix instruction ignores EXEC.
    yield Step(Kind.MULTIPLY, inputs, [output], every_lane, ctypes.addressof(record), flags=flags)


_INPUTS = r"f64|f32|f16|bf16|bf16_1k|i8|iu8|iu4|(?:fp8|bf8)_(?:fp8|bf8)|f8f6f4"
_MNEMONIC = re.compile(
    r"v_(?:mfma|mfma_scale|wmma)_(?P<result>[a-z]+\d+)_(?P<size>\d+)x\d+x(?P<depth>\d+)"
    rf"(?:_\d+b)?_?(?P<inputs>{_INPUTS})"
)

LOWERINGS: dict[str, Lowering] = {_MNEMONIC.pattern: _lower_product}
