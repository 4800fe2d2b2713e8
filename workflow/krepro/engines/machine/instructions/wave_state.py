"""Lower the instructions that read or set a wave's mode, its other hardware registers, or a clock."""

import re
from collections.abc import Iterator

from krepro.engines.machine.instructions.machine import CLOCK, MODE, Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    Flag,
    Kind,
    NotModelledError,
    Operand,
    Step,
    constant,
)
from krepro.isa.banks import banks_set_by, setreg_has_known_banks
from krepro.isa.waits import Queue

_ROUNDING_MODE = MODE.field(0, 4, keeps_rest=True)
_SUBNORMAL_MODE = MODE.field(4, 4, keeps_rest=True)
_VGPR_BANKS = MODE.field(12, 8, keeps_rest=True)
_INDEXES_VGPRS = MODE.field(27, 1, keeps_rest=True)
_SKIPS_VECTORS = MODE.field(28, 1, keeps_rest=True)

_M0 = steps.register(steps.M0)
_INDEXED_OPERANDS = {"SRC0": 1, "SRC1": 2, "SRC2": 4, "DST": 8}  # their bits in M0, from bit 12 on

# Time is not modelled. Each wave has a clock that advances by this much whenever it is read.
# The clock starts as garbage, so that a result which depends on it differs between runs.
_TICKS_PER_READ = 1009
_CLOCK_WORDS = {"SHADER_CYCLES": 0, "SHADER_CYCLES_LO": 0, "SHADER_CYCLES_HI": 1}
_CLUSTER_ID = ("IB_STS2", 6, 4)  # gfx1250's, which is 0 for a workgroup that is in no cluster


def _take_hardware_register(instruction: Instruction) -> tuple[str, int, int]:
    """Take the modifier `hwreg`, and return the register's name, and its field's first bit and size."""
    name, *field = instruction.modifiers.pop("hwreg", "").split(", ")
    shift, bits = map(int, field or (0, 32))
    return re.sub(r"^HW_REG_(WAVE_)?", "", name), shift, min(bits, 32 - shift)


def _advance_clock(machine: Machine) -> Step:
    return machine.scalar("v_add_u64", CLOCK, CLOCK, constant(_TICKS_PER_READ, words=2))


def _lower_getreg(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    name, shift, bits = _take_hardware_register(instruction)
    output = instruction.operands[0].untyped
    if name == "MODE":
        yield machine.move(output, MODE.field(shift, bits))
    elif name in _CLOCK_WORDS:
        yield _advance_clock(machine)
        yield machine.move(output, CLOCK.word(_CLOCK_WORDS[name]).field(shift, bits))
    elif (name, shift, bits) == _CLUSTER_ID and machine.chip.is_cdna5:
        yield machine.move(output, constant(0))
    else:
        raise NotModelledError(f"of HW_REG_{name}")


def _lower_setreg(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    name, shift, bits = _take_hardware_register(instruction)
    value = instruction.operands[0].untyped
    if name == "MODE":
        yield machine.move(MODE.field(shift, bits, keeps_rest=True), value)
        if machine.chip.setreg_sets_banks:
            if not setreg_has_known_banks(match[0]):
                raise NotModelledError("of HW_REG_MODE, after which the banks of VGPRs are unknown")
            yield machine.move(_VGPR_BANKS, value.field(_VGPR_BANKS.shift, _VGPR_BANKS.bits))
    elif name == "SCHED_MODE" and machine.chip.is_cdna5:
        pass  # Expert scheduling only needs more `s_wait_alu`, and lint checks those.
    elif name in ("FLAT_SCR_LO", "FLAT_SCR_HI") and machine.chip.major == 10:
        pass  # The kernel says where its scratch lies, which the interpreter knows already.
    else:
        raise NotModelledError(f"of HW_REG_{name}")


def _lower_float_mode(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    field = _ROUNDING_MODE if match[1] == "round" else _SUBNORMAL_MODE
    yield machine.move(field, instruction.operands[0].untyped)


def _lower_set_banks(
    machine: Machine, instruction: Instruction, _: re.Match[str]
) -> Iterator[Step]:
    yield machine.move(_VGPR_BANKS, constant(banks_set_by(instruction.operands[0].integer)))


def _lower_set_skipping(
    machine: Machine, instruction: Instruction, _: re.Match[str]
) -> Iterator[Step]:
    """Lower `s_setvskip`, which copies one bit of its first operand."""
    value, bit = (parsed.untyped for parsed in instruction.operands)
    yield machine.scalar("s_lshr_b32", _SKIPS_VECTORS, value, bit)


def _lower_set_indexing(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower the instructions that make vector instructions add M0's low byte to a VGPR's number."""
    if match[1] == "off":
        yield machine.move(_INDEXES_VGPRS, constant(0))
        return
    index = instruction.operands[0].untyped
    if match[1] == "idx":
        yield machine.move(_M0.field(0, 8, keeps_rest=True), index)
        return
    names = instruction.modifiers.pop("gpr_idx", "").split(",")
    indexed = constant(sum(_INDEXED_OPERANDS[name] for name in names if name) << 12)
    yield machine.scalar("v_or_b32", _M0.field(0, 16, keeps_rest=True), index.field(0, 8), indexed)
    yield machine.move(_INDEXES_VGPRS, constant(1))


def _read_clock(machine: Machine, output: Operand, queue: Queue) -> list[Step]:
    """Return the steps that read the clock. With a queue, the result needs a wait."""
    read = machine.move(output, CLOCK.word(0, output.words))
    if queue:
        read = read._replace(
            queue=queue, flags=Flag.FINISHES_IN_ANY_ORDER | Flag.WRITES_IN_ANY_ORDER
        )
    return [_advance_clock(machine), read]


def _lower_clock(machine: Machine, instruction: Instruction, match: re.Match[str]) -> list[Step]:
    queue = Queue.SCALAR_LOADS if match["in_memory"] else Queue.NONE
    return _read_clock(machine, instruction.operands[0].untyped, queue)


def _lower_message(machine: Machine, instruction: Instruction, _: re.Match[str]) -> list[Step]:
    """Lower `s_sendmsg_rtn`, which sends a message and returns a value."""
    message = instruction.modifiers.pop("sendmsg", "")
    if message == "MSG_RTN_GET_REALTIME":
        return _read_clock(machine, instruction.operands[0].untyped, Queue.SCALAR_LOADS)
    if message == "MSG_RTN_GET_DOORBELL":  # gfx11 asks for the doorbell only in order to abort.
        return [Step(Kind.TRAP)]
    raise NotModelledError


LOWERINGS: dict[str, Lowering] = {
    r"s_getreg_b32": _lower_getreg,
    r"s_setreg(_imm32)?_b32": _lower_setreg,
    r"s_(round|denorm)_mode": _lower_float_mode,
    r"s_set_vgpr_msb": _lower_set_banks,
    r"s_setvskip": _lower_set_skipping,
    r"s_set_gpr_idx_(on|off|idx)": _lower_set_indexing,
    r"(?P<in_memory>s_mem(real)?time)|s_get_shader_cycles_u64": _lower_clock,
    r"s_sendmsg_rtn_b(32|64)": _lower_message,
}
