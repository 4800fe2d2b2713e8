"""From the text of one instruction to its steps."""

import functools
import re

from krepro.engines.machine.instructions import (
    Lowering,
    Machine,
    arithmetic,
    control,
    lanes,
    matrix,
    memory,
    packed,
    small_floats,
)
from krepro.engines.machine.instructions.syntax import parse
from krepro.engines.machine.native.steps import MissingError, Step

# The first pattern that fits counts, so the families with the widest ones come last.
_FAMILIES = (control, lanes, matrix, small_floats, packed, memory, arithmetic)
_LOWERINGS = [
    (re.compile(pattern), lowering)
    for family in _FAMILIES
    for pattern, lowering in family.LOWERINGS.items()
]


def lower(machine: Machine, text: str) -> list[Step]:
    """Raises MissingError unless all that the text says is modelled."""
    instructions = [parse(half) for half in text.split(" :: ")]
    if len(instructions) == 2:
        steps = arithmetic.dual(machine, *instructions)
    else:
        lowering, found = _lowering_of(instructions[0].name)
        try:
            steps = list(lowering(machine, instructions[0], found))
        except (ValueError, LookupError):  # LLVM also prints what no assembler would accept
            raise MissingError("with those operands") from None
    if left := [name for each in instructions for name in each.modifiers]:
        raise MissingError(f"with {left[0]}")
    return steps


@functools.cache
def _lowering_of(name: str) -> tuple[Lowering, re.Match[str]]:
    for pattern, lowering in _LOWERINGS:
        if found := pattern.fullmatch(name):
            return lowering, found
    raise MissingError
