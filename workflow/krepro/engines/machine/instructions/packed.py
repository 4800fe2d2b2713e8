"""Lower the instructions that have two values in each operand, and those that mix f32 with 16-bit floats."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from krepro.engines.machine.instructions.arithmetic import find_row, read_half
from krepro.engines.machine.instructions.machine import SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.names import row_name
from krepro.engines.machine.instructions.syntax import Instruction, ParsedOperand, width_of
from krepro.engines.machine.native.steps import (
    FIRST_VGPR,
    NotModelledError,
    Operand,
    Source,
    Step,
    meaning_of,
)


def _lower_packed(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterable[Step]:
    """Lower a packed instruction to two steps of the row for one value."""
    row, flags = find_row(machine, row_name(f"v_{match[1]}", machine.chip.major), instruction)
    if width_of(row.result_type) == 64:
        raise NotModelledError
    destination, *sources = instruction.operands
    sources += [destination] * (
        len(row.input_types) - len(sources)
    )  # `fmac` adds to its destination.
    zeros, ones = [0] * len(sources), [1] * len(sources)
    # For the low and the high result: the part of each source that it reads, and which it negates.
    selections = (
        (instruction.take_numbers("op_sel", zeros), instruction.take_numbers("neg_lo", zeros)),
        (instruction.take_numbers("op_sel_hi", ones), instruction.take_numbers("neg_hi", zeros)),
    )

    has_halves = width_of(row.result_type) == 16
    results = SPARE_VGPR if has_halves else destination.untyped
    both = []
    for index, (parts, negations) in enumerate(selections):
        inputs = []
        for parsed, row_type, part, negates in zip(
            sources, row.input_types, parts, negations, strict=False
        ):
            signed = replace(parsed, is_negated=bool(negates))
            inputs.append(_read_part(machine, signed, row_type, part))
        both.append(row.step(results.word(index), inputs, machine.exec)._replace(flags=flags))
    if not has_halves:
        return machine.in_parallel(*both)
    join = machine.vector("v_pack_b32_f16", destination.untyped, SPARE_VGPR, SPARE_VGPR.word(1))
    return [*both, join]


def _read_part(machine: Machine, parsed: ParsedOperand, row_type: str, part: int) -> Operand:
    """Return the low (0) or the high (1) value of a packed operand."""
    if width_of(row_type) == 16:
        return read_half(machine, parsed, row_type, part)
    operand = parsed.read_as(row_type)
    if machine.chip.is_cdna5 and operand.number < FIRST_VGPR:
        return operand.word(0)  # One SGPR or one constant gives both values there.
    if operand.source == Source.REGISTER:
        return operand.word(part)
    if part and operand.constant:  # The manuals do not say what that word holds.
        raise NotModelledError("with the high word of a constant")
    return operand


def _lower_move(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterable[Step]:
    """Lower `v_pk_mov_b32`, which takes one word from each of its two sources."""
    destination, *sources = instruction.operands
    parts = instruction.take_numbers("op_sel", [0, 0])
    instruction.ignore("op_sel_hi")
    moves = []
    for index, (parsed, part) in enumerate(zip(sources, parts, strict=True)):
        word = _read_part(machine, parsed, "B32", part)
        moves.append(machine.move(destination.untyped.word(index), word, machine.exec))
    return machine.in_parallel(*moves)


def _lower_mixed(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a multiply-add in f32 whose inputs, and perhaps whose result, may have 16 bits."""
    destination, *sources = instruction.operands
    narrow_type = "BF16" if instruction.name.endswith("bf16") else "F16"
    halves = instruction.take_numbers("op_sel", [0] * 3)
    are_narrow = instruction.take_numbers("op_sel_hi", [0] * 3)
    inputs = []
    for parsed, half, is_narrow in zip(sources, halves, are_narrow, strict=True):
        operand = parsed.read_as("F32")
        if is_narrow:
            # The sign modifiers stay those of an f32, because they apply after the widening.
            bits = read_half(machine, parsed, narrow_type, half).constant
            operand = operand.field(16 * half, 16)
            operand = operand._replace(constant=bits, widens_from=meaning_of(narrow_type))
        inputs.append(operand)

    output, name = destination.untyped, f"v_{match['operation']}_f32"
    if match["half"]:
        output = output.field(16 if match["half"] == "hi" else 0, 16, keeps_rest=True)
        name = f"v_{match['operation']}_mix_{narrow_type.lower()}"
    row, flags = find_row(machine, name, instruction)
    yield row.step(output, inputs, machine.exec)._replace(flags=flags)


LOWERINGS: dict[str, Lowering] = {
    r"v_pk_mov_b32": _lower_move,
    r"v_pk_(\w+)": _lower_packed,
    r"v_(?P<operation>fma|mad)_mix(?:(?P<half>lo|hi)_b?f16|_f32|_f32_bf16)": _lower_mixed,
}
