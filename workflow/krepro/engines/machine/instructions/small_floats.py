"""Conversions from and to floats of 8 and 4 bits. gfx950's may scale by a power of two."""

import re
from collections.abc import Iterable, Iterator

from krepro.engines.machine.instructions import SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.arithmetic import selected_field
from krepro.engines.machine.instructions.syntax import Instruction, Written
from krepro.engines.machine.native.steps import MissingError, Operand, Step, constant

FORMATS = ("fp8", "bf8", "fp8_fnuz", "bf8_fnuz", "fp4")  # as in native/tables/small_floats.h
_SMALL = "(?P<small>fp8|bf8|fp4)"
_WIDE = "(?P<wide>f32|f16|bf16)"


def _format(machine: Machine, found: re.Match[str]) -> tuple[Operand, int]:
    """Its number, and its size in bits."""
    return constant(FORMATS.index(machine.chip.small_float(found["small"]))), int(
        found["small"][-1]
    )


def _scale(written: list[Written], found: re.Match[str]) -> Operand:
    return (written.pop() if found["scaled"] else Written(1.0)).read_as("B32")


def _widen(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterable[Step]:
    written = list(instruction.operands)
    scale = _scale(written, found)
    output, source = (each.plain for each in written)
    number, bits = _format(machine, found)
    count = 2 if found["pair"] else 1

    # The bits of op_sel count in units of all that it converts.
    low, high, *rest = [*instruction.numbers("op_sel", []), 0, 0]
    if any(rest) or (high and count * bits == 16) or (not found["pair"] and found["wide"] != "f32"):
        raise MissingError("with op_sel")
    unit = low + 2 * high + instruction.number("byte_sel")
    first = source.shift or selected_field(instruction, "src0_sel")[0] or unit * count * bits
    instruction.ignore("dst_sel", "dst_unused")

    row = f"small_to_{found['wide']}"
    values = [source.field(first + at * bits, bits) for at in range(count)]
    if found["wide"] == "f32":
        each = [
            machine.vector(row, output.word(at), value, number, scale)
            for at, value in enumerate(values)
        ]
        return machine.together(*each) if found["pair"] else each
    halves = [SPARE_VGPR.word(at) for at in (0, 1)]
    return [
        *(
            machine.vector(row, half, value, number, scale)
            for half, value in zip(halves, values, strict=True)
        ),
        machine.vector("v_pack_b32_f16", output, *halves),
    ]


def _narrow(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    output, *written = instruction.operands
    scale = _scale(written, found)
    number, bits = _format(machine, found)
    values = [each.read_as(found["wide"].upper()) for each in written]
    if len(values) == 1:
        values = [values[0].field(shift, 16) for shift in (0, 16)]

    # The last bit of op_sel chooses a half, and the one before it a byte of that.
    *rest, low, high = instruction.numbers("op_sel", [0, 0])
    if any(rest) or (low and bits == 8):
        raise MissingError("with op_sel")
    place = output.plain.field(output.plain.shift or 16 * high + 8 * low, 2 * bits, keeps_rest=True)
    for at, value in enumerate(values):
        yield machine.vector(f"small_of_{found['wide']}", SPARE_VGPR.word(at), value, number, scale)
    yield machine.vector("v_lshl_or_b32", place, SPARE_VGPR.word(1), constant(bits), SPARE_VGPR)


def _by_chance(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    output, value, noise = instruction.operands
    *_, low, high = instruction.numbers("op_sel", [0, 0])
    byte = low + 2 * high + instruction.number("byte_sel")
    place = output.plain.field(8 * byte, 8, keeps_rest=True)
    number, _ = _format(machine, found)
    yield machine.vector("small_by_chance", place, value.read_as("F32"), number, noise.plain)


LOWERINGS: dict[str, Lowering] = {
    rf"v_cvt(?P<scaled>_scalef32)?(?P<pair>_pk)?_{_WIDE}_{_SMALL}": _widen,
    rf"v_cvt(?P<scaled>_scalef32)?_pk_{_SMALL}_{_WIDE}": _narrow,
    rf"v_cvt_sr_{_SMALL}_f32": _by_chance,
}
