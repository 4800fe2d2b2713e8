"""Branches, waits, barriers, and the instructions that set a wave's mode."""

import re
from collections.abc import Iterable, Iterator

from krepro.engines.machine.instructions import MODE, SCC, Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    Flag,
    Kind,
    MissingError,
    Operand,
    Queue,
    Step,
    constant,
)

# They are about time and caches, neither of which is modelled.
_NO_EFFECT = (
    "s_nop v_nop s_clause s_delay_alu s_wait_alu s_waitcnt_depctr s_setprio s_sleep s_wakeup s_sendmsg "
    "s_set_inst_prefetch_distance s_prefetch_.* s_icache_inv s_dcache_.* s_gl1_inv s_ttracedata.* "
    "buffer_gl[01]_inv buffer_inv buffer_invl2 buffer_wbl2 buffer_wbinvl1.* "
    "s_wait_(exp|sample|bvh)cnt s_waitcnt_expcnt"
).split()
_COUNTERS = {
    "vmcnt": [Queue.VECTOR_LOADS],
    "vscnt": [Queue.VECTOR_STORES],
    "lgkmcnt": [Queue.LDS, Queue.SCALAR_LOADS],
    "expcnt": [],
    "loadcnt": [Queue.VECTOR_LOADS],
    "storecnt": [Queue.VECTOR_STORES],
    "dscnt": [Queue.LDS],
    "kmcnt": [Queue.SCALAR_LOADS],
}
_INDEXED_OPERANDS = {"SRC0": 1, "SRC1": 2, "SRC2": 4, "DST": 8}
_INDEXES_VGPRS = MODE.field(27, 1, keeps_rest=True)
_SKIPS_VECTORS = MODE.field(28, 1, keeps_rest=True)


def _always(*lowered: Step) -> Lowering:
    def lowering(
        machine: Machine, instruction: Instruction, found: re.Match[str]
    ) -> Iterable[Step]:
        instruction.modifiers.clear()
        return lowered

    return lowering


def _waits(counter: str, left: int) -> Iterator[Step]:
    return (Step(Kind.WAIT, [constant(left)], queue=queue) for queue in _COUNTERS[counter])


def _wait_for_any(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    for counter in [name for name in _COUNTERS if name in instruction.modifiers]:
        yield from _waits(counter, instruction.number(counter))


def _wait_for_those(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    """Where it names two counters, each has a byte of its number."""
    *added, number = instruction.operands
    if any(each.plain != steps.NOTHING for each in added):
        raise MissingError("with a register")
    for at, counter in enumerate(reversed(found[1].split("_"))):
        yield from _waits(counter, number.integer >> 8 * at & 0x3F)


def _split_barrier(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    if instruction.operands[0].integer & 0xFFFF != 0xFFFF:
        raise MissingError("for another barrier than the workgroup's")
    yield Step(Kind.SIGNAL if found[1] == "signal" else Kind.BARRIER)


def _branch(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    tested = {"scc": SCC.field(0, 1), "vcc": machine.vcc, "exec": machine.exec, None: constant(1)}
    words = (instruction.operands[0].integer + 0x8000) % 0x10000 - 0x8000
    flags = Flag.IF_ZERO * (found[2] in ("0", "z"))
    yield Step(Kind.BRANCH, [tested[found[1]]], offsets=(words, 0), flags=flags)


def _program_counter(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    operands = [each.plain for each in instruction.operands]
    if found[1] == "get":
        yield Step(Kind.NEXT_ADDRESS, outputs=operands)
    else:
        yield Step(Kind.JUMP, operands[-1:], operands[:-1])


def _mode_field(instruction: Instruction) -> Operand:
    name, *place = instruction.modifiers.pop("hwreg", "").split(", ")
    if name not in ("HW_REG_MODE", "HW_REG_WAVE_MODE"):
        raise MissingError(f"of {name}")
    shift, bits = map(int, place or (0, 32))
    return MODE.field(shift, min(bits, 32 - shift), keeps_rest=True)


def _access_mode(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    field, operand = _mode_field(instruction), instruction.operands[0].plain
    yield machine.move(field, operand) if found[1] == "set" else machine.move(operand, field)


def _set_float_mode(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    field = MODE.field(0 if found[1] == "round" else 4, 4, keeps_rest=True)
    yield machine.move(field, instruction.operands[0].plain)


def _set_skipping(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    yield machine.scalar(
        "s_lshr_b32", _SKIPS_VECTORS, *(each.plain for each in instruction.operands)
    )


def _set_indexing(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    m0 = steps.register(steps.M0)
    if found[1] == "on":
        names = filter(None, instruction.modifiers.pop("gpr_idx", "").split(","))
        indexed = constant(sum(_INDEXED_OPERANDS[name] for name in names) << 12)
        index = instruction.operands[0].plain.field(0, 8)
        yield machine.scalar("v_or_b32", m0.field(0, 16, keeps_rest=True), index, indexed)
    if found[1] == "idx":
        yield machine.move(m0.field(0, 8, keeps_rest=True), instruction.operands[0].plain)
    else:
        yield machine.move(_INDEXES_VGPRS, constant(found[1] == "on"))


def _ask_the_host(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    """gfx11 asks for the doorbell on its way to abort."""
    if instruction.modifiers.pop("sendmsg", "") != "MSG_RTN_GET_DOORBELL":
        raise MissingError
    yield Step(Kind.TRAP)


_COUNTER = "|".join(_COUNTERS)

LOWERINGS: dict[str, Lowering] = {
    "|".join(_NO_EFFECT): _always(),
    r"s_endpgm": _always(Step(Kind.END)),
    r"s_trap|s_sethalt|s_code_end|v_illegal": _always(Step(Kind.TRAP)),
    r"s_sendmsg_rtn_b32": _ask_the_host,
    r"s_branch|s_cbranch_(scc|vcc|exec)([01]|n?z)": _branch,
    r"s_(get|set|swap)pc_b64": _program_counter,
    r"s_waitcnt": _wait_for_any,
    rf"s_wait(?:cnt)?_((?:{_COUNTER})(?:_dscnt)?)": _wait_for_those,
    r"s_wait_idle": _always(*(step for counter in _COUNTERS for step in _waits(counter, 0))),
    r"global_inv": _always(Step(Kind.COUNT, queue=Queue.VECTOR_LOADS)),
    r"global_wb(inv)?": _always(Step(Kind.COUNT, queue=Queue.VECTOR_STORES)),
    r"s_barrier": _always(Step(Kind.SIGNAL), Step(Kind.BARRIER)),
    r"s_barrier_(signal|wait)": _split_barrier,
    r"s_(set|get)reg(_imm32)?_b32": _access_mode,
    r"s_(round|denorm)_mode": _set_float_mode,
    r"s_setvskip": _set_skipping,
    r"s_set_gpr_idx_(on|off|idx)": _set_indexing,
}
