"""Lower branches, waits, barriers, and the hints that have no effect in the model."""

import re
from collections.abc import Iterable, Iterator

from krepro.engines.machine.instructions.machine import SCC, Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native.steps import (
    Flag,
    Kind,
    NotModelledError,
    Step,
    constant,
)
from krepro.isa.waits import WAIT_MNEMONIC, parse_wait

# These affect only timing and the scalar caches, or wait for kinds of operation that are not modelled.
_NO_EFFECT = (
    "s_nop v_nop s_clause s_delay_alu s_wait_alu s_waitcnt_depctr s_setprio s_setprio_inc_wg s_sleep "
    "s_wakeup s_version s_ttracedata.* "
    "s_inst_prefetch s_set_inst_prefetch_distance s_(buffer_)?prefetch_.* (global|flat)_prefetch_b8 "
    "s_icache_inv s_dcache_.* s_gl1_inv "
    "s_wait_(exp|sample|bvh|x|async|tensor)cnt s_waitcnt_expcnt s_wait_event"
).split()
_WORKGROUP_BARRIER = -1


def _fixed(*steps: Step) -> Lowering:
    """Return a lowering that gives these steps, whatever the operands and the modifiers are."""

    def lowering(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterable[Step]:
        instruction.modifiers.clear()
        return steps

    return lowering


def _lower_wait(machine: Machine, instruction: Instruction, _: re.Match[str]) -> list[Step]:
    waits = parse_wait(instruction.text)
    if waits is None:
        raise NotModelledError("with a register")
    instruction.modifiers.clear()
    return [Step(Kind.WAIT, [constant(left)], queue=queue) for queue, left in waits]


def _lower_message(machine: Machine, instruction: Instruction, _: re.Match[str]) -> list[Step]:
    instruction.modifiers.clear()
    return [Step(Kind.FREE_VGPRS)] if "DEALLOC_VGPRS" in instruction.text else []


def _lower_split_barrier(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    if instruction.operands[0].signed_16_bits != _WORKGROUP_BARRIER:
        raise NotModelledError("for another barrier than the workgroup's")
    yield Step(Kind.SIGNAL if match[1] == "signal" else Kind.BARRIER)


def _lower_branch(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    inputs = {"scc": SCC.field(0, 1), "vcc": machine.vcc, "exec": machine.exec, None: constant(1)}
    words = instruction.operands[0].signed_16_bits
    flags = Flag.IF_ZERO if match["value"] in ("0", "z") else Flag.NONE
    yield Step(Kind.BRANCH, [inputs[match["tested"]]], offsets=(words, 0), flags=flags)


def _lower_program_counter(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower an instruction that reads the program counter, sets it, or does both for a call."""
    operands = [parsed.untyped for parsed in instruction.operands]
    if match[1] == "get":
        yield Step(Kind.NEXT_ADDRESS, outputs=operands)
    elif match[1] == "add":
        yield Step(Kind.JUMP, [instruction.operands[0].read_as("I64")], flags=Flag.IS_RELATIVE)
    else:
        yield Step(Kind.JUMP, inputs=operands[-1:], outputs=operands[:-1])


LOWERINGS: dict[str, Lowering] = {
    "|".join(_NO_EFFECT): _fixed(),
    r"s_endpgm": _fixed(Step(Kind.END)),
    r"s_trap|s_sethalt|s_code_end|v_illegal": _fixed(Step(Kind.TRAP)),
    r"s_branch|s_cbranch_(?P<tested>scc|vcc|exec)(?P<value>[01]|n?z)": _lower_branch,
    r"s_(get|set|swap|add)(?:pc_b64|_pc_i64)": _lower_program_counter,
    WAIT_MNEMONIC.pattern: _lower_wait,
    r"s_sendmsg": _lower_message,
    r"s_barrier": _fixed(Step(Kind.SIGNAL), Step(Kind.BARRIER)),
    r"s_barrier_(signal|wait)": _lower_split_barrier,
}
