"""Lower the text of one instruction to its steps."""

import functools
import re

from krepro.engines.machine.instructions import (
    arithmetic,
    caches,
    control,
    lanes,
    matrix,
    memory,
    packed,
    small_floats,
    wave_state,
)
from krepro.engines.machine.instructions.banks import assign_banks
from krepro.engines.machine.instructions.machine import Lowering, Machine
from krepro.engines.machine.instructions.syntax import parse
from krepro.engines.machine.native.steps import NotModelledError, Step

# The first pattern that matches is used, so the families with the widest patterns come last.
_FAMILIES = (control, caches, wave_state, lanes, matrix, small_floats, packed, memory, arithmetic)


def lower(machine: Machine, text: str) -> list[Step]:
    """Return an instruction's steps. Raise NotModelledError unless all that its text says is modelled."""
    # A dual instruction is two that run at the same time.
    instructions = [parse(half) for half in text.split(" :: ")]
    if machine.chip.is_cdna5:
        for instruction in instructions:
            assign_banks(instruction)
    try:
        if len(instructions) == 2:
            steps = arithmetic.lower_dual(machine, *instructions)
        else:
            lowering, match = _find_lowering(instructions[0].name)
            steps = list(lowering(machine, instructions[0], match))
    except (ValueError, LookupError):  # LLVM also prints what no assembler would accept.
        raise NotModelledError("with those operands") from None
    for instruction in instructions:
        if unhandled := list(instruction.modifiers):
            raise NotModelledError(f"with {unhandled[0]}")
    return steps


@functools.cache
def _find_lowering(mnemonic: str) -> tuple[Lowering, re.Match[str]]:
    for family in _FAMILIES:
        for pattern, lowering in family.LOWERINGS.items():
            if match := re.fullmatch(pattern, mnemonic):
                return lowering, match
    raise NotModelledError
