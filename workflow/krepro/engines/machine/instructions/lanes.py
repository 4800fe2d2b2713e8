"""Instructions that move values between lanes, and DPP, which does so for another instruction."""

import re
from collections.abc import Callable, Iterator

from krepro.engines.machine.instructions import SPARE_SGPR, SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.chips import Generation
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    Kind,
    MissingError,
    Operand,
    Queue,
    Step,
    constant,
    register,
)

_NO_LANE = 64
_EVERY_LANE = -1

# The lane that each lane reads, given the control's number. A row has 16 lanes.
_DPP: dict[str, Callable[[int, int], int]] = {
    "row_shl": lambda lane, n: lane + n if lane % 16 + n < 16 else _NO_LANE,
    "row_shr": lambda lane, n: lane - n if lane % 16 >= n else _NO_LANE,
    "row_ror": lambda lane, n: lane & ~15 | (lane - n) % 16,
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    "row_xmask": lambda lane, n: lane ^ n,
    "row_share": lambda lane, n: lane & ~15 | n,
    "row_newbcast": lambda lane, n: lane & ~15 | n,
    "row_bcast": lambda lane, n: (lane & ~n) - 1 if lane > n else _NO_LANE,
    "wave_shl": lambda lane, _: lane + 1,
    "wave_shr": lambda lane, _: lane - 1 if lane else _NO_LANE,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
}
_SWIZZLES: dict[str, Callable[..., int]] = {
    "SWAP": lambda lane, size: lane ^ size,
    "REVERSE": lambda lane, size: lane ^ size - 1,
    "BROADCAST": lambda lane, size, chosen: lane & -size | chosen,
    "QUAD_PERM": lambda lane, *chosen: lane & ~3 | chosen[lane % 4],
}


def _from_lanes(source: Callable[[int], int]) -> Operand:
    return steps.table([source(lane) for lane in range(64)])


def _gather(
    machine: Machine,
    output: Operand,
    value: Operand,
    sources: Operand,
    flags: int,
    writable: int = _EVERY_LANE,
) -> Step:
    inputs = [value, sources, constant(writable, 2)]
    return Step(Kind.GATHER, inputs, [output], machine.exec, flags=flags)


def through_dpp(
    machine: Machine, instruction: Instruction, operand: Operand
) -> tuple[list[Step], Operand, Operand]:
    """The steps that fetch an operand from other lanes, where it then is, and the lanes that go on."""
    flags = Flag.READS_INACTIVE_LANES * instruction.number("fi")
    flags |= Flag.ZEROES_MISSING_LANES * instruction.number(
        "bound_ctrl", "dpp8" in instruction.modifiers
    )
    rows, banks = (instruction.number(name, 0xF) for name in ("row_mask", "bank_mask"))
    writable = sum((rows >> lane // 16 & banks >> lane // 4 % 4 & 1) << lane for lane in range(64))
    if chosen := instruction.numbers("quad_perm", []) or instruction.numbers("dpp8", []):
        sources = _from_lanes(lambda lane: lane & -len(chosen) | chosen[lane % len(chosen)])
    elif control := next((name for name in _DPP if name in instruction.modifiers), None):
        number = int(instruction.modifiers.pop(control) or "0", 0)
        sources = _from_lanes(lambda lane: _DPP[control](lane, number))
    else:
        raise MissingError("with that DPP control")

    going_on = steps.mask(SPARE_SGPR.number, machine.chip.wave_size)
    moves = []
    for at in range(operand.words):
        word = register(operand.number + at).field(operand.shift, operand.bits)
        step = _gather(machine, NOTHING, word, sources, flags, writable)
        moves.append(step._replace(outputs=[SPARE_VGPR.word(at), going_on]))
    return moves, operand._replace(number=SPARE_VGPR.number, shift=0), going_on


def _swizzle(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    output, value = (each.plain for each in instruction.operands)
    pattern = instruction.modifiers.pop("offset", 'swizzle(BITMASK_PERM,"00000")')
    mode, *settings = pattern.removeprefix("swizzle(").removesuffix(")").split(",")
    if mode == "BITMASK_PERM":  # each bit of the lane's number is set, cleared, kept or inverted
        kept, flipped = (
            int("".join(str(int(letter in letters)) for letter in settings[0].strip('"')), 2)
            for letters in ("pi", "1i")
        )
        sources = _from_lanes(lambda lane: lane & (32 | kept) ^ flipped)
    elif mode in _SWIZZLES:
        sources = _from_lanes(lambda lane: _SWIZZLES[mode](lane, *map(int, settings)))
    else:
        raise MissingError(f"with {mode}")
    step = _gather(machine, output, value, sources, Flag.ZEROES_MISSING_LANES)
    yield step._replace(queue=Queue.LDS)


def _permute(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    output, address, value = (each.plain for each in instruction.operands)
    reach = 32 if machine.chip.generation is Generation.GFX11 else machine.chip.wave_size
    offset = constant(instruction.number("offset"))
    yield machine.vector("lane_at_address", SPARE_VGPR, address, offset, constant(reach - 1))
    flags = Flag.ZEROES_MISSING_LANES | Flag.READS_INACTIVE_LANES * bool(found["inactive"])
    step = _gather(machine, output, value, SPARE_VGPR, flags)
    yield step._replace(kind=Kind.GATHER if found["backwards"] else Kind.SCATTER, queue=Queue.LDS)


def _within_rows(
    machine: Machine, instruction: Instruction, found: re.Match[str]
) -> Iterator[Step]:
    output, value, low, high = (each.plain for each in instruction.operands)
    reads_inactive, zeroes, *_ = instruction.numbers("op_sel", [0, 0])
    yield machine.vector("lane_in_row", SPARE_VGPR, low, high, constant(16 * bool(found[1])))
    flags = Flag.READS_INACTIVE_LANES * reads_inactive | Flag.ZEROES_MISSING_LANES * zeroes
    yield _gather(machine, output, value, SPARE_VGPR, flags)


def _other_half(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    output, value = (each.plain for each in instruction.operands)
    if machine.chip.wave_size == 64:
        sources = _from_lanes(lambda lane: lane ^ 32)
        yield _gather(machine, output, value, sources, Flag.READS_INACTIVE_LANES)


def _swap_rows(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    """The odd rows of the first operand change places with the even rows of the second."""
    first, second = (each.plain for each in instruction.operands)
    size = int(found[1])
    odd = sum(1 << lane for lane in range(64) if lane & size)
    sources = _from_lanes(lambda lane: lane ^ size)
    flags = Flag.READS_INACTIVE_LANES * instruction.number("fi")
    flags |= Flag.ZEROES_MISSING_LANES * instruction.number("bound_ctrl")
    taken = steps.mask(SPARE_SGPR.number, machine.chip.wave_size)
    held = _gather(machine, NOTHING, second, sources, flags, odd)
    yield held._replace(outputs=[SPARE_VGPR, taken])
    yield _gather(machine, second, first, sources, flags, ~odd)
    yield machine.move(first, SPARE_VGPR, taken)


def _one_lane(machine: Machine, instruction: Instruction, found: re.Match[str]) -> Iterator[Step]:
    output, value, *lane = (each.plain for each in instruction.operands)
    chosen = machine.exec
    if lane:
        chosen = SPARE_SGPR._replace(words=2)
        yield machine.scalar("lane_as_mask", chosen, *lane, constant(machine.chip.wave_size))
    if found[1] == "write":
        yield machine.move(output, value, chosen)
    else:
        yield Step(Kind.READ_LANE, [value], [output], chosen)


LOWERINGS: dict[str, Lowering] = {
    r"ds_swizzle_b32": _swizzle,
    r"ds_(?P<backwards>b)?permute(?P<inactive>_fi)?_b32": _permute,
    r"v_permlane(x)?16_b32": _within_rows,
    r"v_permlane64_b32": _other_half,
    r"v_permlane(16|32)_swap_b32": _swap_rows,
    r"v_(read|readfirst|write)lane_b32": _one_lane,
}
