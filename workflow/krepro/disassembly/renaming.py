"""Decide whether two versions of a kernel differ only in the names of their registers.

Equal mnemonics are not enough, since an operand may have become another value. So this is a forward
data flow whose state is the pairs of an old and a new register that hold the same value. An
inactive lane keeps its vector registers, so the pairs are kept apart for each state of a lane.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from krepro.disassembly.lanes import Lane, LaneTracker
from krepro.disassembly.listing import Function
from krepro.disassembly.whole_writes import writes_whole_destination
from krepro.isa.chips import Chip
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Flow, Trait
from krepro.isa.registers import VECTORS
from krepro.isa.wave_mode import WaveMode

_REGISTERS = re.compile(r"\b([sva])(?:(\d+)\b|\[(\d+):(\d+)\])")
# These use registers that their text does not name, or make later instructions skip theirs.
_HAS_HIDDEN_OPERANDS = re.compile(
    r"\w+movrel|s_set_(gpr_idx|vgpr_msb)|s_(call|(set|swap|add)_?pc)|v_swaprel|s_setvskip|\.long"
)
_INDEXING_AND_SKIPPING_BITS = (27, 28)  # GPR_IDX_EN and VSKIP, in MODE up to gfx9

# These read or write a lane whether or not the lane is active.
_IGNORES_EXEC = re.compile(
    r"v_(read|write|perm)\w*lane|v_(mfma|smfmac|wmma|swmmac)|_dpp|ds_(b?permute|swizzle)|_tr\d*_|_transpose"
)
_WORK_ITEM_IDS = ("v0", "v1", "v2")  # No other vector register has a value when a kernel starts.
_MOST_LANE_STATES = 64  # at one place. Past that, the answer is "no".

_Pairs = frozenset[tuple[str, str]]


class _Use(NamedTuple):
    """The registers that an instruction names, in their written order."""

    reads: list[str]
    writes: list[str]
    instruction: Instruction
    ignores_exec: bool


def only_renames_registers(
    old: Function, new: Function, entries: Sequence[int], chip: Chip, wave_size: int
) -> bool:
    """Return whether each instruction is the same, and reads the results of the same instructions.

    `entries` are the indices at which a wave can start. The answer assumes that each instruction
    has finished before another touches its registers, which is for lint to check.
    """
    if len(old.texts) != len(new.texts) or old.targets != new.targets:
        return False
    texts = list(zip(old.texts, new.texts, strict=True))
    for old_text, new_text in texts:
        if _shape_of(old_text) != _shape_of(new_text) or _HAS_HIDDEN_OPERANDS.match(old_text):
            return False

    uses = [(_use_of(one, chip.major), _use_of(other, chip.major)) for one, other in texts]
    code = [old_use.instruction for old_use, _ in uses]
    if any(_may_redirect_registers(instruction, chip) for instruction in code):
        return False
    successors = _find_successors(code, old.targets)
    if successors is None:
        return False
    flow = _DataFlow(uses, successors, LaneTracker(code, successors, wave_size))
    if not flow.reads_agree(entries):
        return False
    # Nothing is known about the registers of code that no lane runs.
    return all(index in flow.checked or one == other for index, (one, other) in enumerate(texts))


def _may_redirect_registers(instruction: Instruction, chip: Chip) -> bool:
    """Return whether a write of MODE may make later instructions miss the VGPRs that they name."""
    field = instruction.hardware_field if instruction.traits & Trait.SETS_MODE else None
    if field is None:
        return False
    if chip.is_cdna5:
        mode = WaveMode().after(instruction)
        return mode is None or mode.banks != 0
    return chip.major <= 9 and any(map(field.has_bit, _INDEXING_AND_SKIPPING_BITS))


def _find_successors(code: list[Instruction], targets: dict[int, int]) -> list[list[int]] | None:
    """Return the indices that can follow each instruction, or None if one leaves the kernel."""
    successors = []
    for index, instruction in enumerate(code):
        following = [] if instruction.flow in (Flow.JUMP, Flow.END) else [index + 1]
        if instruction.flow in (Flow.JUMP, Flow.BRANCH):
            following.append(targets.get(index, len(code)))
        if len(code) in following:
            return None
        successors.append(following)
    return successors


class _Pairing:
    """The pairs of an old and a new register that hold the same value in one lane."""

    def __init__(self, pairs: _Pairs) -> None:
        self._new_of = dict(pairs)
        self._old_of = {new: old for old, new in pairs}

    @property
    def pairs(self) -> _Pairs:
        return frozenset(self._new_of.items())

    def execute(self, old_use: _Use, new_use: _Use, *, is_active: bool) -> bool:
        """Record an instruction's writes, and return whether both versions read the same values."""
        uses_vectors = is_active or old_use.ignores_exec
        for old, new in zip(old_use.reads, new_use.reads, strict=True):
            if self._new_of.get(old) != new and (uses_vectors or old[0] == "s"):
                return False
        for old, new in zip(old_use.writes, new_use.writes, strict=True):
            if is_active or old[0] == "s":
                self._forget(old, new)
                self._new_of[old], self._old_of[new] = new, old
            elif uses_vectors and self._new_of.get(old) != new:  # It may or may not be written.
                self._forget(old, new)
        return True

    def _forget(self, old: str, new: str) -> None:
        self._old_of.pop(self._new_of.pop(old, ""), None)
        self._new_of.pop(self._old_of.pop(new, ""), None)


class _DataFlow:
    """A walk along every path through two versions of a kernel, for every state of a lane."""

    def __init__(
        self, uses: list[tuple[_Use, _Use]], successors: list[list[int]], tracker: LaneTracker
    ) -> None:
        self._uses = uses
        self._successors = successors
        self._tracker = tracker
        self._joins = {
            successor
            for index, following in enumerate(successors)
            for successor in following
            if successor != index + 1
        }
        self._states: dict[int, dict[Lane, _Pairs]] = {}
        self._waiting: dict[int, set[Lane]] = {}
        self.checked: set[int] = set()  # the instructions whose registers have been compared

    def reads_agree(self, entries: Sequence[int]) -> bool:
        """Return whether both versions read equal values on every path from the entries."""
        pairs = self._pairs_at_entry()
        for index in entries:
            self._reach(index, Lane(is_active=True), pairs)
        while self._waiting:
            start = min(self._waiting)
            if len(self._states[start]) > _MOST_LANE_STATES:
                return False
            if not all(self._walk(start, lane) for lane in self._waiting.pop(start)):
                return False
        return True

    def _pairs_at_entry(self) -> _Pairs:
        """Pair each register that can have a value with itself, and any other with its first match."""
        new_of: dict[str, str] = {name: name for name in _WORK_ITEM_IDS}
        taken = set(_WORK_ITEM_IDS)
        for old_use, new_use in self._uses:
            for old, match in zip(old_use.reads, new_use.reads, strict=True):
                new = old if old[0] == "s" else match
                if old not in new_of and new not in taken:
                    new_of[old] = new
                    taken.add(new)
        return frozenset(new_of.items())

    def _walk(self, index: int, lane: Lane) -> bool:
        """Follow a lane until its path forks or joins another. Return whether all reads agree."""
        pairing = _Pairing(self._states[index][lane])
        while True:
            if lane.is_active or not self._uses[index][0].instruction.touches & VECTORS:
                self.checked.add(index)
            if not pairing.execute(*self._uses[index], is_active=lane.is_active):
                return False
            successors, lanes = self._successors_of(index, lane), self._tracker.after(index, lane)
            if successors != [index + 1] or index + 1 in self._joins or len(lanes) > 1:
                break
            index, (lane,) = index + 1, lanes
        for successor in successors:
            for next_lane in lanes:
                self._reach(successor, next_lane, pairing.pairs)
        return True

    def _successors_of(self, index: int, lane: Lane) -> list[int]:
        """Return where a wave can go after an instruction. EXEC is not zero if a lane is active."""
        name, successors = self._uses[index][0].instruction.name, self._successors[index]
        if lane.is_active and name in ("s_cbranch_execz", "s_cbranch_execnz"):
            following, target = successors
            return [following if name == "s_cbranch_execz" else target]
        return successors

    def _reach(self, index: int, lane: Lane, pairs: _Pairs) -> None:
        states = self._states.setdefault(index, {})
        joined = states.get(lane, pairs) & pairs
        if joined != states.get(lane):
            states[lane] = joined
            self._waiting.setdefault(index, set()).add(lane)


@functools.lru_cache(maxsize=1 << 16)
def _shape_of(text: str) -> str:
    """Return an instruction with only the file and the count of each range of registers."""
    return _REGISTERS.sub(lambda match: f"{match[1]}*{len(_expand(match))}", text)


def _expand(match: re.Match[str]) -> list[str]:
    file, single, first, last = match.groups()
    return [f"{file}{number}" for number in range(int(single or first), int(single or last) + 1)]


@functools.lru_cache(maxsize=1 << 16)
def _use_of(text: str, major: int) -> _Use:
    reads, writes = [], []
    for half in text.split(" :: "):
        instruction = Instruction(half, 1, 0, major)
        opcode = instruction.opcode
        keeps_old_value = not writes_whole_destination(instruction)
        for position, token in enumerate(half.split()[1:]):
            match = _REGISTERS.search(token)
            if match is None:
                continue
            is_written = (
                position < max(opcode.destinations, 1)
                and instruction.operands[position] & instruction.writes
            )
            if is_written:
                writes += _expand(match)
            if keeps_old_value or not is_written:
                reads += _expand(match)
    return _Use(reads, writes, Instruction(text, 1, 0, major), bool(_IGNORES_EXEC.search(text)))
