"""Lower the instructions that write caches back or invalidate them, for the check of races."""

import re
from collections.abc import Iterator

from krepro.engines.machine.instructions.machine import Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.memory_model import memory_model_of
from krepro.engines.machine.native.steps import Kind, Scope, Step
from krepro.isa.waits import Queue

# Waits count gfx12's instructions, in these queues.
_QUEUES = {
    "global_inv": Queue.VECTOR_LOADS,
    "global_wb": Queue.VECTOR_STORES,
    "global_wbinv": Queue.VECTOR_STORES,
}
_WRITE_BACKS = ("buffer_wbl2", "global_wb", "global_wbinv")


def _lower_cache_control(
    machine: Machine, instruction: Instruction, _: re.Match[str]
) -> Iterator[Step]:
    model, name = memory_model_of(machine.chip), instruction.name
    if name in _QUEUES:
        yield Step(Kind.COUNT, queue=_QUEUES[name])
    if name in _WRITE_BACKS and model.scope_of(instruction.modifiers) == Scope.AGENT:
        yield Step(Kind.WRITE_BACK, queue=_QUEUES.get(name, Queue.VECTOR_LOADS))
    if "inv" in name:
        yield Step(Kind.INVALIDATE, flags=model.invalidated_caches(name, instruction.modifiers))
    instruction.modifiers.clear()


LOWERINGS: dict[str, Lowering] = {
    r"buffer_(gl[01]_inv|inv|invl2|wbl2|wbinvl1.*)|global_(inv|wb|wbinv)": _lower_cache_control,
}
