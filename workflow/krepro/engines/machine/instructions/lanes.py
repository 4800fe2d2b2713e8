"""Lower the instructions that move values between lanes, and DPP, which does so for another instruction."""

import re
from collections.abc import Callable, Iterator

from krepro.engines.machine.instructions.machine import SPARE_SGPR, SPARE_VGPR, Lowering, Machine
from krepro.engines.machine.instructions.syntax import Instruction
from krepro.engines.machine.native import steps
from krepro.engines.machine.native.steps import (
    NOTHING,
    Flag,
    Kind,
    NotModelledError,
    Operand,
    Step,
    constant,
    register,
)
from krepro.isa.waits import Queue

_NO_LANE = 64
_EVERY_LANE = -1

# For each DPP control, the lane that a lane reads, given the control's number. A row has 16 lanes.
_DPP_CONTROLS: dict[str, Callable[[int, int], int]] = {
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
# For each mode of `ds_swizzle_b32`, the lane that a lane reads, given the mode's numbers.
_SWIZZLES: dict[str, Callable[..., int]] = {
    "SWAP": lambda lane, size: lane ^ size,
    "REVERSE": lambda lane, size: lane ^ (size - 1),
    "BROADCAST": lambda lane, size, chosen: lane & -size | chosen,
    "QUAD_PERM": lambda lane, *chosen: lane & ~3 | chosen[lane % 4],
}


def fetch_through_dpp(
    machine: Machine, instruction: Instruction, operand: Operand
) -> tuple[list[Step], Operand, Operand]:
    """Take an instruction's DPP modifiers, which make it read its first input from other lanes.

    Return the steps that fetch that input, the operand that then holds it, and the mask of the lanes
    that go on to run the instruction.
    """
    is_dpp8 = "dpp8" in instruction.modifiers
    flags = _gather_flags(
        reads_inactive=instruction.take_number("fi"),
        zeroes_missing=instruction.take_number("bound_ctrl", default=is_dpp8),
    )
    rows = instruction.take_number("row_mask", 0xF)
    banks = instruction.take_number("bank_mask", 0xF)
    enabled = _mask_of(lambda lane: rows >> (lane // 16) & banks >> (lane // 4 % 4) & 1)
    sources = _take_dpp_sources(instruction)

    moves = []
    for index in range(operand.words):
        word = register(operand.number + index)._replace(bank=operand.bank)
        word = word.field(operand.shift, operand.bits)
        step = _gather(machine, NOTHING, word, sources, flags, enabled)
        moves.append(step._replace(outputs=[SPARE_VGPR.word(index), machine.spare_mask]))
    return moves, operand._replace(number=SPARE_VGPR.number, shift=0), machine.spare_mask


def _take_dpp_sources(instruction: Instruction) -> Operand:
    """Take the DPP control, and return the table of the lane that each lane reads."""
    for name in ("quad_perm", "dpp8"):
        if name in instruction.modifiers:
            chosen = instruction.take_numbers(name, [])
            size = len(chosen)
            return steps.table([lane & -size | chosen[lane % size] for lane in range(64)])
    for name, source_of in _DPP_CONTROLS.items():
        if name in instruction.modifiers:
            number = int(instruction.modifiers.pop(name) or "0", 0)
            return steps.table([source_of(lane, number) for lane in range(64)])
    raise NotModelledError("with that DPP control")


def _mask_of(is_included: Callable[[int], int]) -> int:
    return sum(1 << lane for lane in range(64) if is_included(lane))


def _gather_flags(*, reads_inactive: int, zeroes_missing: int) -> Flag:
    flags = Flag.NONE
    if reads_inactive:
        flags |= Flag.READS_INACTIVE_LANES
    if zeroes_missing:
        flags |= Flag.ZEROES_MISSING_LANES
    return flags


def _gather(
    machine: Machine,
    output: Operand,
    value: Operand,
    sources: Operand,
    flags: Flag,
    enabled: int = _EVERY_LANE,
) -> Step:
    """Return a step in which each active lane of `enabled` reads `value` from its lane in `sources`."""
    inputs = [value, sources, constant(enabled, 2)]
    return Step(Kind.GATHER, inputs, [output], machine.exec, flags=flags)


def _lower_swizzle(machine: Machine, instruction: Instruction, _: re.Match[str]) -> Iterator[Step]:
    output, value = (parsed.untyped for parsed in instruction.operands)
    pattern = instruction.modifiers.pop("offset", 'swizzle(BITMASK_PERM,"00000")')
    sources = steps.table(_swizzle_sources(pattern))
    step = _gather(machine, output, value, sources, Flag.ZEROES_MISSING_LANES)
    yield step._replace(queue=Queue.LDS)


def _swizzle_sources(pattern: str) -> list[int]:
    """Return the lane that each lane reads, for a pattern such as `swizzle(SWAP,16)`."""
    if pattern.isdigit() and 0x8000 <= int(pattern) < 0xC000:
        # LLVM prints QUAD_PERM as a number if any of the bits that it ignores is set.
        return [lane & ~3 | int(pattern) >> 2 * (lane % 4) & 3 for lane in range(64)]
    mode, *settings = pattern.removeprefix("swizzle(").removesuffix(")").split(",")
    if mode == "BITMASK_PERM":
        # Each letter is for one bit of the lane's number: 0, 1, p to preserve it or i to invert it.
        kept = flipped = 0
        for letter in settings[0].strip('"'):
            kept = kept << 1 | (letter in "pi")
            flipped = flipped << 1 | (letter in "1i")
        return [(lane & (32 | kept)) ^ flipped for lane in range(64)]
    if mode not in _SWIZZLES:
        raise NotModelledError(f"with {mode}")
    return [_SWIZZLES[mode](lane, *map(int, settings)) for lane in range(64)]


def _lower_permute(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower `ds_permute` and `ds_bpermute`, which name a lane as if it were a word's address."""
    output, address, value = (parsed.untyped for parsed in instruction.operands)
    # On gfx10 and gfx11, each half of a wave of 64 permutes by itself.
    reach = 32 if machine.chip.major in (10, 11) else machine.wave_size
    offset = constant(instruction.take_number("offset"))
    yield machine.vector("lane_at_address", SPARE_VGPR, address, offset, constant(reach - 1))
    flags = _gather_flags(reads_inactive=bool(match["inactive"]), zeroes_missing=True)
    step = _gather(machine, output, value, SPARE_VGPR, flags)
    yield step._replace(kind=Kind.GATHER if match["backwards"] else Kind.SCATTER, queue=Queue.LDS)


def _lower_permlane16(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a read from any lane of the same row or, with `x`, of the neighbouring row."""
    output, value, low_choices, high_choices = (parsed.untyped for parsed in instruction.operands)
    reads_inactive, zeroes_missing, *_ = instruction.take_numbers("op_sel", [0, 0])
    other_row = constant(16 if match["crosses"] else 0)
    yield machine.vector("lane_in_row", SPARE_VGPR, low_choices, high_choices, other_row)
    flags = _gather_flags(reads_inactive=reads_inactive, zeroes_missing=zeroes_missing)
    yield _gather(machine, output, value, SPARE_VGPR, flags)


def _lower_permlane64(
    machine: Machine, instruction: Instruction, _: re.Match[str]
) -> Iterator[Step]:
    """Lower a read from the other half of the wave, which does nothing in a wave of 32."""
    output, value = (parsed.untyped for parsed in instruction.operands)
    if machine.wave_size == 64:
        sources = steps.table([lane ^ 32 for lane in range(64)])
        yield _gather(machine, output, value, sources, Flag.READS_INACTIVE_LANES)


def _lower_swap_rows(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a swap of the first operand's odd rows with the second operand's even rows."""
    first, second = (parsed.untyped for parsed in instruction.operands)
    row_size = int(match[1])
    odd_rows = _mask_of(lambda lane: lane & row_size)
    sources = steps.table([lane ^ row_size for lane in range(64)])
    flags = _gather_flags(
        reads_inactive=instruction.take_number("fi", default=machine.chip.is_cdna5),
        zeroes_missing=instruction.take_number("bound_ctrl"),
    )
    into_spare = _gather(machine, NOTHING, second, sources, flags, odd_rows)
    yield into_spare._replace(outputs=[SPARE_VGPR, machine.spare_mask])
    yield _gather(machine, second, first, sources, flags, ~odd_rows)
    yield machine.move(first, SPARE_VGPR, machine.spare_mask)


def _lower_one_lane(
    machine: Machine, instruction: Instruction, match: re.Match[str]
) -> Iterator[Step]:
    """Lower a move between an SGPR and one lane: a given lane, or else the first active one."""
    output, value, *lane = (parsed.untyped for parsed in instruction.operands)
    chosen = machine.exec
    if lane:
        chosen = SPARE_SGPR._replace(words=2)
        yield machine.scalar("lane_as_mask", chosen, *lane, constant(machine.wave_size))
    if match[1] == "write":
        yield machine.move(output, value, chosen)
    else:
        yield Step(Kind.READ_LANE, [value], [output], chosen)


LOWERINGS: dict[str, Lowering] = {
    r"ds_swizzle_b32": _lower_swizzle,
    r"ds_(?P<backwards>b)?permute(?P<inactive>_fi)?_b32": _lower_permute,
    r"v_permlane(?P<crosses>x)?16_b32": _lower_permlane16,
    r"v_permlane64_b32": _lower_permlane64,
    r"v_permlane(16|32)_swap_b32": _lower_swap_rows,
    r"v_(read|readfirst|write)lane_b32": _lower_one_lane,
}
