"""Lower the matrix instructions to steps for `native/matrix.c`.

CDNA has MFMA, and SMFMAC for a sparse A. From gfx11 on, those are WMMA and SWMMAC.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from krepro.engines.machine.instructions.layouts import Shape
from krepro.engines.machine.instructions.machine import Lowering, Machine
from krepro.engines.machine.instructions.products import Product, Scales, bits_of, record_address
from krepro.engines.machine.instructions.syntax import Instruction, ParsedOperand
from krepro.engines.machine.native.steps import (
    FIRST_VGPR,
    Flag,
    Kind,
    NotModelledError,
    Operand,
    Source,
    Step,
    constant,
)
from krepro.isa.chips import MatrixLayout

_MIXED_TYPES = ("fp8", "bf8", "fp6", "bf6", "fp4")  # as an `f8f6f4` instruction numbers them
_SCALE_OF_ONE = 127


def product_of(machine: Machine, instruction: Instruction) -> Product:
    """Return the product that a matrix instruction computes, and take the modifiers that define it."""
    match = _MNEMONIC.fullmatch(instruction.name)
    assert match is not None
    families = {
        "mfma": _mfma_product,
        "smfmac": _smfmac_product,
        "wmma": _wmma_product,
        "swmmac": _swmmac_product,
    }
    product = families[match["family"]](machine, instruction, match)
    if match["scaled"]:
        scales = Scales(int(match["scale_depth"] or 32), _take_scale_choices(machine, instruction))
        return replace(product, scales=scales)
    return product


def _mfma_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    size, result = int(match["size"]), match["result"]
    results_per_lane = instruction.operands[0].untyped.words * 32 // bits_of(result)
    blocks = results_per_lane * 64 // size**2
    shape = Shape(MatrixLayout.MFMA, machine.wave_size, size, int(match["depth"]), blocks)
    cbsz, blgp = instruction.take_number("cbsz"), instruction.take_number("blgp")
    if match["inputs"] == "f8f6f4":  # Here the two modifiers give the types of A and B.
        if max(cbsz, blgp) >= len(_MIXED_TYPES):
            raise NotModelledError("with that format")
        return Product(shape, (_MIXED_TYPES[cbsz], _MIXED_TYPES[blgp], result))

    a, b = _input_types(machine, match["inputs"])
    shared_blocks, chosen_block = 1 << cbsz, instruction.take_number("abid")
    if not chosen_block < shared_blocks <= blocks or (a in ("f64", "xf32") and (cbsz or blgp)):
        raise NotModelledError("with that broadcast")
    flushes = machine.chip.flushes_in_products and a in ("f16", "bf16")
    return Product(shape, (a, b, result), flushes, shared_blocks, chosen_block, b_lanes=blgp)


def _smfmac_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    shape = Shape(MatrixLayout.MFMA, machine.wave_size, int(match["size"]), int(match["depth"]))
    a, b = _input_types(machine, match["inputs"])
    # `abid` chooses a set of indices unless `cbsz` is set. The hardware ignores their spare bits.
    cbsz, abid = instruction.take_number("cbsz"), instruction.take_number("abid")
    index_shift = 0 if cbsz % 4 else abid * _index_set_bits(shape, a) % 32
    return Product(shape, (a, b, match["result"]), index_shift=index_shift)


def _wmma_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    if match["inputs"] == "f64":
        raise NotModelledError
    layout = machine.chip.matrix_layout
    a, b = _take_wmma_input_types(machine, instruction, match["inputs"])
    result_shift = 0
    if layout is MatrixLayout.GFX11_WMMA:
        result_shift = 16 * instruction.take_numbers("op_sel", [0])[-1]
    instruction.ignore("matrix_a_reuse", "matrix_b_reuse")  # They are hints for a cache.
    shape = Shape(layout, machine.wave_size, 16, int(match["depth"]))
    return Product(shape, (a, b, match["result"]), result_shift=result_shift)


def _swmmac_product(machine: Machine, instruction: Instruction, match: re.Match[str]) -> Product:
    if machine.chip.is_cdna5:  # Its manual puts the indices into two different lanes.
        raise NotModelledError
    product = _wmma_product(machine, instruction, match)
    set_bits = _index_set_bits(product.shape, product.types[0])
    index_shift = instruction.take_number("index_key") * set_bits
    if index_shift >= 32:
        raise NotModelledError("with index_key")
    return replace(product, index_shift=index_shift)


def _index_set_bits(shape: Shape, a_type: str) -> int:
    """Return how many bits the indices of one sparse A take in a lane."""
    stored_elements = shape.size * shape.depth // 2
    # An A that is too small to fill a register in every lane uses only some lanes.
    elements_per_lane = max(stored_elements // shape.wave_size, 32 // bits_of(a_type))
    return elements_per_lane * bits_of("index")


def _input_types(machine: Machine, suffix: str) -> tuple[str, str]:
    """Return the types of A and B for the end of a mnemonic, such as `f16` or `fp8_bf8`."""
    first, _, second = suffix.removesuffix("_1k").partition("_")
    if not second:
        return first, first
    return machine.chip.small_float(first), machine.chip.small_float(second)


def _take_wmma_input_types(
    machine: Machine, instruction: Instruction, suffix: str
) -> tuple[str, str]:
    """Return the types of a WMMA's A and B, and take the modifiers that choose them."""
    if suffix == "f8f6f4":
        return _take_mixed_type(instruction, "a"), _take_mixed_type(instruction, "b")
    if not suffix.startswith("iu"):
        return _input_types(machine, suffix)
    a_has_sign, b_has_sign, *negates_c = instruction.take_numbers("neg_lo", [0, 0])
    if any(negates_c):
        raise NotModelledError("with neg_lo")
    signed, unsigned = suffix.replace("iu", "i"), suffix.replace("iu", "u")
    return signed if a_has_sign else unsigned, signed if b_has_sign else unsigned


def _take_mixed_type(instruction: Instruction, factor: str) -> str:
    """Take a modifier such as `matrix_a_fmt:MATRIX_FMT_FP6`, and return the type that it names."""
    setting = instruction.modifiers.pop(f"matrix_{factor}_fmt", "FP8")
    name = setting.removeprefix("MATRIX_FMT_").lower()
    if name not in _MIXED_TYPES:
        raise NotModelledError("with that format")
    return name


def _take_scale_choices(machine: Machine, instruction: Instruction) -> tuple[int, ...]:
    """Take the modifiers that choose a set of scales for A and for B, and return those sets' numbers."""
    if machine.chip.is_cdna5:
        rows = [instruction.modifiers.pop(f"matrix_{factor}_scale", "0") for factor in "ab"]
        return tuple(int(row.removeprefix("MATRIX_SCALE_ROW")) for row in rows)
    low_bits = instruction.take_numbers("op_sel", [0, 0])
    high_bits = instruction.take_numbers("op_sel_hi", [0, 0])
    return tuple(low_bits[index] + 2 * high_bits[index] for index in (0, 1))


def _is_vector(operand: Operand) -> bool:
    return operand.source == Source.REGISTER and operand.number >= FIRST_VGPR


def _scale_operand(machine: Machine, parsed: ParsedOperand, choice: int) -> Operand:
    """Return the part of an operand that holds a factor's scales, or its one scale if it is a scalar."""
    operand = parsed.untyped
    if not machine.chip.is_cdna5:
        if isinstance(parsed.value, int):
            raise NotModelledError("with a whole number for a scale")
        return operand.field(23 if isinstance(parsed.value, float) else 8 * choice, 8)
    if operand.source == Source.REGISTER:
        return operand if _is_vector(operand) else operand.word(0).field(0, 8)
    if parsed.value != 0:
        raise NotModelledError("with a constant for a scale")
    return constant(_SCALE_OF_ONE)


def _accumulator(product: Product, parsed: ParsedOperand) -> Operand:
    """Return the operand for C or for D."""
    result_type = product.types[2]
    if not isinstance(parsed.value, Operand):
        return parsed.read_as(result_type.upper())
    if not _is_vector(parsed.value):
        raise NotModelledError("with an SGPR for a matrix")
    if product.shape.layout is MatrixLayout.GFX11_WMMA and bits_of(result_type) == 16:
        return parsed.value.field(product.result_shift, 16)
    return parsed.value


def _lower_product(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    product = product_of(machine, instruction)
    d, a, b, third, *scales = instruction.operands
    if not (_is_vector(a.untyped) and _is_vector(b.untyped)):
        raise NotModelledError("with a constant factor")
    output = _accumulator(product, d)

    inputs = [a.untyped, b.untyped]
    if product.index_shift is None:
        inputs.append(_accumulator(product, third))
    elif _is_vector(third.untyped):  # A sparse instruction adds to its destination.
        index_bits = _index_set_bits(product.shape, product.types[0])
        inputs += [output, third.untyped.field(product.index_shift, index_bits)]
    else:
        raise NotModelledError("with constant indices")
    if product.scales:
        for parsed, choice in zip(scales, product.scales.choices, strict=True):
            inputs.append(_scale_operand(machine, parsed, choice))

    flags = Flag.NONE
    if product.types[2] == "i32" and instruction.take_flag("clamp"):
        flags = Flag.CLAMPS
    every_lane = constant(-1, 2)  # A matrix instruction ignores EXEC.
    yield Step(Kind.MULTIPLY, inputs, [output], every_lane, record_address(product), flags=flags)


_INPUTS = r"f64|f32|xf32|f16|bf16|bf16_1k|i8|iu8|iu4|(?:fp8|bf8)_(?:fp8|bf8)|f8f6f4"
_MNEMONIC = re.compile(
    r"v_(?P<family>mfma|smfmac|wmma|swmmac)(?P<scaled>_scale(?P<scale_depth>16)?)?"
    r"_(?P<result>[a-z]+\d+)_(?P<size>\d+)x\d+x(?P<depth>\d+)"
    rf"(?:_\d+b)?_?(?P<inputs>{_INPUTS})"
)

LOWERINGS: dict[str, Lowering] = {_MNEMONIC.pattern: _lower_product}
