"""The registers that an instruction of gfx1250 still needs after it has issued, and the waits that free them.

An instruction holds registers in two cases:

- A page fault replays a memory instruction, so its sources must last until its address is translated.
  XCNT counts those instructions.
- With expert scheduling, the hardware does not order the VALU's accesses of VGPRs with those of memory
  instructions. Two fields of `s_wait_alu` count them.

AMD's manual names XCNT, and gives the rules for neither. They are those of LLVM's `SIInsertWaitcnts.cpp`.

An example, in replay mode:

    global_store_b32 v0, v1, s[0:1]
    global_load_b32 v2, v3, s[0:1]
    v_mov_b32 v1, 0

The store has a *hold* on v0, v1, s[0:1] and EXEC, so the move's *use* of v1 is a fault. A *stream* is
a line of operations that finish in order. The hold is in three, and a wait in any of them ends it:

- VECTOR_TRANSLATIONS, where the load is one younger operation: `s_wait_xcnt 1`.
- VECTOR_STORES, where nothing is younger: `s_wait_storecnt 0`.
- VECTOR_LOADS: `s_wait_loadcnt 0`. The store is no load, but its address is translated before that of
  the next load. So the hold has this stream as `ends_with_next`, and ends when that load does.

If the load wrote v1 in place of v2, it would need no wait. Its use `follows` VECTOR_TRANSLATIONS:
the load is behind the store in that stream, so the hold has ended before the load writes.
"""

import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

from krepro.isa.halves import data_half, operand_half, stored_data
from krepro.isa.hazards.rules import Rule
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.registers import PROGRAM_COUNTER, VGPRS
from krepro.isa.waits import AluField, Queue
from krepro.isa.wave_mode import WaveMode


class Stream(enum.IntEnum):
    """A kind of operation that finishes in order, so a wait for N ends each with N younger ones."""

    # XCNT
    VECTOR_TRANSLATIONS = 0
    SCALAR_TRANSLATIONS = enum.auto()
    # VM_VSRC
    LDS_READS = enum.auto()
    FLAT_READS = enum.auto()
    BUFFER_READS = enum.auto()
    # VA_VDST
    VALU_READS = enum.auto()  # All kinds read in order, but each writes in an order of its own.
    PLAIN_VALU = enum.auto()
    TRANSCENDENTAL_VALU = enum.auto()
    DOUBLE_VALU = enum.auto()
    WMMA = enum.auto()
    VALU_SLOTS = enum.auto()  # No wait is for this one, so only its depth counts.
    # An access that has finished holds nothing.
    VECTOR_LOADS = enum.auto()
    VECTOR_STORES = enum.auto()
    LDS = enum.auto()
    SCALAR_LOADS = enum.auto()
    ASYNC_LOADS = enum.auto()
    ASYNC_STORES = enum.auto()


_TRANSLATIONS = (Stream.VECTOR_TRANSLATIONS, Stream.SCALAR_TRANSLATIONS)
_READS = (Stream.LDS_READS, Stream.FLAT_READS, Stream.BUFFER_READS)
_BESIDE_WMMA = (Stream.PLAIN_VALU, Stream.TRANSCENDENTAL_VALU, Stream.DOUBLE_VALU)
_VALU = (Stream.VALU_READS, *_BESIDE_WMMA, Stream.WMMA)
_COPIES = (Stream.ASYNC_LOADS, Stream.ASYNC_STORES)
# An operation with this many younger ones has finished. Most counters have six bits. VA_VDST has
# four, and LLVM's `fixLdsDirectVALUHazard` likewise looks back no further than 15 VALU instructions.
DEPTHS = [15 if stream in (*_VALU, Stream.VALU_SLOTS) else 63 for stream in Stream]
# The hardware waits for all translations before these, as it does before a branch.
_DRAINS = ("s_set_vgpr_msb", "s_setreg", "s_getreg", "s_barrier_", "s_sendmsg", "s_trap")


@dataclass(frozen=True, kw_only=True, eq=False)
class HoldRule(Rule):
    """A use of a register that an earlier instruction holds."""

    wait: str  # the repair, with a place for the number
    largest_count: int  # that the wait can have
    stalls_followers: bool = False  # a use that follows a hold in its stream acts as the wait


TRANSLATION = HoldRule(
    name="replay-source",
    summary="a source of a memory instruction is overwritten while a page fault can still replay it",
    source="LLVM's SIInsertWaitcnts.cpp, for XCNT",
    wait="s_wait_xcnt {:#x}",
    largest_count=62,
    stalls_followers=True,
)
_EXPERT = "LLVM's SIInsertWaitcnts.cpp, for expert scheduling"
_MEMORY_SOURCE = HoldRule(
    name="expert-memory-source",
    summary="with expert scheduling, a VGPR is overwritten before a memory instruction has read it",
    source=_EXPERT,
    wait="s_wait_alu depctr_vm_vsrc({})",
    largest_count=6,
)
_VALU_RESULT = HoldRule(
    name="expert-valu-result",
    summary="with expert scheduling, a memory instruction uses a VGPR before the VALU has written it",
    source=_EXPERT,
    wait="s_wait_alu depctr_va_vdst({})",
    largest_count=14,
)
_VALU_SOURCE = HoldRule(
    name="expert-valu-source",
    summary="with expert scheduling, a load overwrites a VGPR before the VALU has read it",
    source=_EXPERT,
    wait=_VALU_RESULT.wait,
    largest_count=_VALU_RESULT.largest_count,
)
VALU_RULES = (_VALU_RESULT, _VALU_SOURCE)
RULES = (TRANSLATION, _MEMORY_SOURCE, _VALU_RESULT, _VALU_SOURCE)


class Hold(NamedTuple):
    """Registers that an instruction needs until it has finished in any one of some streams."""

    rule: HoldRule
    registers: int
    streams: tuple[Stream, ...]  # the first is the one that the rule's wait is for
    ends_with_next: Stream | None = (
        None  # the one of those in which it counts as the next operation
    )
    half: str | None = None  # `l` or `h`, if it holds only that half of a VGPR


class Use(NamedTuple):
    """Registers that no earlier instruction may hold under a rule."""

    rule: HoldRule
    registers: int
    follows: Stream | None = None  # its own stream, whose earlier operations come first anyway
    half: str | None = None


class Effect(NamedTuple):
    """What an instruction does to the held registers, in the order of these fields."""

    waits: tuple[tuple[Stream, int], ...]
    uses: tuple[Use, ...]
    replaces: int  # VGPRs that it writes after all earlier VALU instructions are done with them
    joins: tuple[Stream, ...]  # Scalar loads finish in any order, so they count for nothing.
    holds: tuple[Hold, ...]


@functools.lru_cache(maxsize=1 << 15)
def effect_of(instruction: Instruction, replays_groups: bool, is_expert: bool) -> Effect:
    """Return the effect of an instruction in a mode; see `wave_mode.py`."""
    traits, writes = instruction.traits, instruction.writes
    waits = _explicit_waits(instruction)
    uses, holds, replaces = [], [], 0
    finishing = _finishing_streams(instruction)
    joins: list[Stream] = [stream for stream in finishing if stream is not Stream.SCALAR_LOADS]

    translation = _translation_stream(instruction)
    if translation is not None:  # The hardware waits for the translations of the other kind.
        waits += [(stream, 0) for stream in _TRANSLATIONS if stream is not translation]
        holds.append(_until_translated(instruction, (translation, *finishing[:1])))
        if translation is Stream.VECTOR_TRANSLATIONS:
            joins.append(translation)
    elif not replays_groups or instruction.flow or instruction.name.startswith(_DRAINS):
        waits += [(stream, 0) for stream in _TRANSLATIONS]
    # Vector addresses are translated in order.
    follows = Stream.VECTOR_TRANSLATIONS if traits & Trait.VMEM else None
    uses.append(Use(TRANSLATION, writes, follows))

    if is_expert and traits & Trait.VALU:
        half = operand_half(instruction, 0) if writes & VGPRS else None
        replaces = 0 if half else writes & VGPRS
        uses.append(Use(_MEMORY_SOURCE, writes))
        streams = (_valu_streams(instruction)[0], Stream.VALU_SLOTS)
        holds.append(Hold(_VALU_RESULT, writes & VGPRS, streams, half=half))
        sources = instruction.reads & VGPRS & ~replaces
        holds.append(Hold(_VALU_SOURCE, sources, (Stream.VALU_READS, Stream.VALU_SLOTS)))
        joins += _joined_by_valu(instruction)
    elif is_expert and traits & (Trait.VMEM | Trait.LDS):
        stream = _read_stream(instruction)
        uses.append(Use(_MEMORY_SOURCE, writes, follows=stream))
        uses += [*_uses_of_results(instruction), Use(_VALU_SOURCE, writes)]
        holds.append(Hold(_MEMORY_SOURCE, instruction.reads & VGPRS, (stream, *finishing[:1])))
        joins.append(stream)
    held = tuple(hold for hold in holds if hold.registers)
    used = tuple(use for use in uses if use.registers)
    return Effect(tuple(waits), used, replaces, tuple(joins), held)


def _until_translated(access: Instruction, streams: tuple[Stream, ...]) -> Hold:
    """Return an access's hold on its sources. A store's has also ended once a later load has finished."""
    sources = access.reads & ~PROGRAM_COUNTER
    if Stream.VECTOR_STORES in streams:
        return Hold(TRANSLATION, sources, (*streams, Stream.VECTOR_LOADS), Stream.VECTOR_LOADS)
    return Hold(TRANSLATION, sources, streams)


def _uses_of_results(access: Instruction) -> list[Use]:
    """Return the VGPRs that the VALU must have written before an access."""
    half = data_half(access) if access.traits & Trait.STORE and "async" not in access.name else None
    data = stored_data(access) if half else 0
    if sum(bool(operand & data) for operand in access.operands) != 1:
        return [Use(_VALU_RESULT, access.touches)]
    return [Use(_VALU_RESULT, access.touches & ~data), Use(_VALU_RESULT, data, half=half)]


def _explicit_waits(instruction: Instruction) -> list[tuple[Stream, int]]:
    """Return each stream that a wait covers, with the number of operations that may stay outstanding."""
    name, operand = instruction.name, instruction.immediate
    if name == "s_wait_idle":
        return [(stream, 0) for stream in Stream]
    if instruction.traits & Trait.SETS_SCHEDULING and _leaves_expert_mode(instruction):
        return [(stream, 0) for stream in (*_READS, *_VALU)]
    if name == "s_wait_xcnt":
        return [(stream, operand) for stream in _TRANSLATIONS]
    if name == "s_wait_asynccnt":
        return [(stream, operand) for stream in _COPIES]
    if instruction.counting:
        queues = instruction.counting.waits
        return [(Stream[queue.name], count) for queue, count in queues]
    waits = []
    if instruction.traits & Trait.WAITS_FOR_ALU:
        for field, streams in ((AluField.VM_VSRC, _READS), (AluField.VA_VDST, _VALU)):
            if (count := field.count_in(operand)) is not None:
                waits += [(stream, count) for stream in streams]
    return waits


def _leaves_expert_mode(instruction: Instruction) -> bool:
    return WaveMode(is_expert=True).after(instruction) == WaveMode()


def _finishing_streams(instruction: Instruction) -> list[Stream]:
    """Return the streams that count a memory instruction until it has finished."""
    if "_async_to_lds" in instruction.name:
        return [Stream.ASYNC_LOADS]
    if "_async_from_lds" in instruction.name:
        return [Stream.ASYNC_STORES]
    queues: tuple[Queue, ...] = instruction.counting.queues if instruction.counting else ()
    return [Stream[queue.name] for queue in queues]


def _translation_stream(instruction: Instruction) -> Stream | None:
    """Return the stream of an instruction that a page fault can replay, or None for any other."""
    if instruction.name.startswith(("s_load", "s_buffer_load")):
        return Stream.SCALAR_TRANSLATIONS
    if instruction.traits & Trait.VMEM and instruction.counting:  # as in LLVM, no copy or prefetch
        return Stream.VECTOR_TRANSLATIONS
    return None


def _read_stream(instruction: Instruction) -> Stream:
    if instruction.traits & Trait.LDS:
        return Stream.LDS_READS
    return Stream.FLAT_READS if instruction.traits & Trait.FLAT_ENCODING else Stream.BUFFER_READS


def _joined_by_valu(instruction: Instruction) -> list[Stream]:
    """Return the streams in which a VALU instruction counts, once for each time."""
    if instruction.traits & Trait.VECTOR_NOP:
        return [Stream.VALU_SLOTS]
    streams = list({Stream.VALU_READS, *_valu_streams(instruction)})
    if instruction.name.startswith("v_wmma_scale"):  # The hardware issues it as two instructions.
        streams *= 2
    if instruction.traits & Trait.NARROW_WMMA:  # It finishes after all earlier instructions.
        streams += _BESIDE_WMMA
    return [*streams, Stream.VALU_SLOTS]


def _valu_streams(instruction: Instruction) -> tuple[Stream, ...]:
    """Return the streams of a VALU instruction. The first is the one that orders its own result."""
    if instruction.traits & Trait.NARROW_WMMA:
        return (Stream.WMMA,)
    if instruction.traits & Trait.TRANSCENDENTAL:
        return (Stream.TRANSCENDENTAL_VALU,)
    if instruction.name in ("v_add_f64", "v_mul_f64", "v_fma_f64", "v_fmac_f64"):
        return (Stream.DOUBLE_VALU,)
    if "_f64" in instruction.text:  # No manual says which of the two units runs the others.
        return (Stream.VALU_READS, Stream.PLAIN_VALU, Stream.DOUBLE_VALU)
    return (Stream.PLAIN_VALU,)
