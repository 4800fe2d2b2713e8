"""Instructions on two values in each operand, and those that mix f16 with f32."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from krepro.engines.machine.instructions import SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.arithmetic import with_clamp
from krepro.engines.machine.instructions.names import row_name
from krepro.engines.machine.instructions.syntax import Instruction, Written, width_of
from krepro.engines.machine.native.steps import MissingError, Operand, Source, Step


def _packed(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterable[Step]:
    row, flags = with_clamp(machine, row_name(f"v_{found[1]}"), instruction)
    output, *written = instruction.operands
    written += [output] * (len(row.inputs) - len(written))
    count = len(written)
    sides = (
        (instruction.numbers("op_sel", [0] * count), instruction.numbers("neg_lo", [0] * count)),
        (instruction.numbers("op_sel_hi", [1] * count), instruction.numbers("neg_hi", [0] * count)),
    )
    are_halves = width_of(row.result) == 16
    both = []
    for at, (choices, signs) in enumerate(sides):
        inputs = [
            _part(replace(each, is_negated=bool(sign)), kind, choice)
            for each, kind, choice, sign in zip(written, row.inputs, choices, signs, strict=False)
        ]
        place = (SPARE_VGPR if are_halves else output.plain).word(at)
        both.append(row.step(place, inputs, machine.exec)._replace(flags=flags))
    if not are_halves:
        return machine.together(*both)
    return [*both, machine.vector("v_pack_b32_f16", output.plain, SPARE_VGPR, SPARE_VGPR.word(1))]


def _part(written: Written, kind: str, choice: int) -> Operand:
    operand = written.read_as(kind)
    if width_of(kind) == 16:
        return operand.field(16 * choice, 16)
    if operand.source == Source.REGISTER:
        return operand.word(choice)
    if choice and operand.constant:  # the manuals do not say what it holds
        raise MissingError("with the high word of a constant")
    return operand


def _move(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterable[Step]:
    output, *written = instruction.operands
    choices = instruction.numbers("op_sel", [0, 0])
    instruction.ignore("op_sel_hi")
    words = [_part(each, "B32", choice) for each, choice in zip(written, choices, strict=True)]
    return machine.together(
        *(machine.move(output.plain.word(at), words[at], machine.exec) for at in (0, 1))
    )


def _mixed(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    output, *written = instruction.operands
    choices = instruction.numbers("op_sel", [0] * 3)
    are_halves = instruction.numbers("op_sel_hi", [0] * 3)
    inputs = []
    for each, choice, is_half in zip(written, choices, are_halves, strict=True):
        operand = each.read_as("F32")
        if is_half:
            bits = each.read_as("F16").constant
            operand = operand.field(16 * choice, 16)._replace(constant=bits, widens_half=True)
        inputs.append(operand)
    row, flags = with_clamp(machine, "v_fma_mix_f16" if found[1] else "v_fma_f32", instruction)
    place = output.plain
    if found[1]:
        place = place.field(16 * (found[1] == "hi"), 16, keeps_rest=True)
    yield row.step(place, inputs, machine.exec)._replace(flags=flags)


LOWERINGS: dict[str, Lowering] = {
    r"v_pk_mov_b32": _move,
    r"v_pk_(\w+)": _packed,
    r"v_fma_mix(lo|hi)?_f(16|32)": _mixed,
}
