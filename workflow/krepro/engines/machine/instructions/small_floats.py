"""Lower the conversions from and to floats of 8, 6 and 4 bits. Some also scale by a power of two."""

import re
from collections.abc import Iterable, Iterator

from krepro.engines.machine.instructions.arithmetic import take_sdwa_field
from krepro.engines.machine.instructions.machine import SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction, ParsedOperand, width_of
from krepro.engines.machine.native.steps import (
    FIRST_VGPR,
    NotModelledError,
    Operand,
    Step,
    constant,
)

_FORMATS = "fp8 bf8 fp8_fnuz bf8_fnuz fp4 fp6 bf6".split()  # as in native/tables/small_floats.h
_SMALL = "(?P<small>fp8|bf8|fp6|bf6|fp4)"
_WIDE = "(?P<wide>f32|f16|bf16)"


def _small_format(machine: Machine, match: re.Match[str]) -> tuple[Operand, int]:
    """Return the number by which the rows know a mnemonic's small type, and that type's size in bits."""
    name = match["small"]
    return constant(_FORMATS.index(machine.chip.small_float(name))), int(name[-1])


def _pop_scale(operands: list[ParsedOperand], match: re.Match[str]) -> Operand:
    """Remove and return the last operand if the instruction scales, and otherwise return 1."""
    scale = operands.pop() if match["scaled"] else ParsedOperand(1.0)
    return scale.read_as("B32")


def _lower_from_small(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterable[Step]:
    """Lower a conversion of one small float, or of a pair, to a wider type."""
    operands = list(instruction.operands)
    scale = _pop_scale(operands, match)
    output, source = (parsed.untyped for parsed in operands)
    small_format, bits = _small_format(machine, match)
    count = 2 if match["pair"] else 1
    is_to_f32 = match["wide"] == "f32"

    # The bits of op_sel form a number that counts in units of all that is converted.
    low, high, *other_bits = [*instruction.take_numbers("op_sel", []), 0, 0]
    if any(other_bits) or (high and count * bits == 16) or not (match["pair"] or is_to_f32):
        raise NotModelledError("with op_sel")
    unit = low + 2 * high + instruction.take_number("byte_sel")
    # Each encoding has its own way to select the source's bits, and uses at most one of these three.
    sdwa_shift, _ = take_sdwa_field(instruction, "src0_sel")
    first_bit = source.shift or sdwa_shift or unit * count * bits
    instruction.ignore("dst_sel", "dst_unused")

    results = output if is_to_f32 else SPARE_VGPR
    conversions = []
    for index in range(count):
        value = source.field(first_bit + index * bits, bits)
        row = f"small_to_{match['wide']}"
        conversions.append(machine.vector(row, results.word(index), value, small_format, scale))
    if not is_to_f32:
        join = machine.vector("v_pack_b32_f16", output, SPARE_VGPR, SPARE_VGPR.word(1))
        return [*conversions, join]
    return machine.in_parallel(*conversions) if match["pair"] else conversions


def _lower_to_small(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a conversion of two values to a pair of small floats, in a part of the destination."""
    destination, *sources = instruction.operands
    scale = _pop_scale(sources, match)
    small_format, bits = _small_format(machine, match)
    values = [parsed.read_as(match["wide"].upper()) for parsed in sources]
    if len(values) == 1:  # Both values are packed into that source.
        values = [values[0].field(shift, 16) for shift in (0, 16)]

    # The last bit of op_sel chooses a half of the destination, and the one before it a byte of that.
    *other_bits, byte, half = instruction.take_numbers("op_sel", [0, 0])
    if any(other_bits) or (byte and bits == 8):
        raise NotModelledError("with op_sel")
    first_bit = destination.untyped.shift or 16 * half + 8 * byte
    output = destination.untyped.field(first_bit, 2 * bits, keeps_rest=True)
    row = f"small_from_{match['wide']}"
    for index, value in enumerate(values):
        yield machine.vector(row, SPARE_VGPR.word(index), value, small_format, scale)
    yield machine.vector("v_lshl_or_b32", output, SPARE_VGPR.word(1), constant(bits), SPARE_VGPR)


def _lower_stochastic(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a conversion to one byte of the destination that rounds by a random number."""
    destination, value, seed = instruction.operands
    *_, low, high = instruction.take_numbers("op_sel", [0, 0])
    byte = low + 2 * high + instruction.take_number("byte_sel")
    output = destination.untyped.field(8 * byte, 8, keeps_rest=True)
    small_format, _ = _small_format(machine, match)
    yield machine.vector(
        "small_stochastic", output, value.read_as("F32"), small_format, seed.untyped
    )


def _split_vector_operands(
    instruction: Instruction,
) -> tuple[Operand, list[ParsedOperand], Operand]:
    """Return the destination, the sources and the scale of a conversion of a whole vector."""
    destination, *sources, scale = instruction.operands
    if any(parsed.untyped.number < FIRST_VGPR for parsed in sources):
        raise NotModelledError("with a scalar source")
    # The hardware converts in several passes, so it could overwrite a value before it has read it.
    if any(destination.untyped.overlaps(parsed.untyped) for parsed in (*sources, scale)):
        raise NotModelledError("with a destination that overlaps a source")
    return destination.untyped, sources, scale.read_as("B32")


def _fields_of_element(vector: Operand, index: int, bits: int) -> list[Operand]:
    """Return the field that holds an element of a vector, or both fields if it spans two registers.

    Writing a field keeps the earlier elements in its register.
    """
    word, shift = divmod(index * bits, 32)
    low_bits = min(bits, 32 - shift)
    fields = [vector.word(word).field(shift, low_bits, keeps_rest=shift > 0)]
    if low_bits < bits:
        fields.append(vector.word(word + 1).field(0, bits - low_bits))
    return fields


def _lower_vector_from_small(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a conversion of a vector of small floats to a wider type."""
    destination, (source,), scale = _split_vector_operands(instruction)
    small_format, bits = _small_format(machine, match)
    wide = match["wide"]
    for index in range(int(match["count"])):
        code, *rest = _fields_of_element(source.untyped, index, bits)
        if rest:
            yield machine.vector("v_lshl_or_b32", SPARE_VGPR, *rest, constant(code.bits), code)
            code = SPARE_VGPR
        (output,) = _fields_of_element(destination, index, width_of(wide))
        yield machine.vector(f"small_to_{wide}", output, code, small_format, scale)


def _lower_vector_to_small(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a conversion of a vector to small floats. The elements of two vectors are interleaved."""
    destination, sources, scale = _split_vector_operands(instruction)
    small_format, bits = _small_format(machine, match)
    wide = match["wide"]
    for index in range(int(match["count"]) * len(sources)):
        index_in_source, source_number = divmod(index, len(sources))
        source = sources[source_number].read_as(wide.upper())
        (value,) = _fields_of_element(source, index_in_source, width_of(wide))
        yield machine.vector(f"small_from_{wide}", SPARE_VGPR, value, small_format, scale)
        first_bit = 0
        for field in _fields_of_element(destination, index, bits):
            yield machine.move(field, SPARE_VGPR.field(first_bit, field.bits), machine.exec)
            first_bit += field.bits


LOWERINGS: dict[str, Lowering] = {
    rf"v_cvt_scalef32_pk(?P<count>32)_{_WIDE}_{_SMALL}": _lower_vector_from_small,
    rf"v_cvt_scalef32_(?:2x)?pk(?P<count>8|16|32)_{_SMALL}_{_WIDE}": _lower_vector_to_small,
    rf"v_cvt(?P<scaled>_scalef32)?(?P<pair>_pk)?_{_WIDE}_{_SMALL}": _lower_from_small,
    rf"v_cvt(?P<scaled>_scalef32)?_pk_{_SMALL}_{_WIDE}": _lower_to_small,
    rf"v_cvt_sr_{_SMALL}_f32": _lower_stochastic,
}
