"""Follow one lane of a wave through the instructions that switch lanes on and off.

The lane is any lane. What is known of it is its bit in EXEC, and its bit in each scalar register
from which EXEC is computed later. That is enough to tell that the two sides of an `if` cover all
lanes, and that the lanes which return after the `if` are those which entered it.
"""

import itertools
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from krepro.isa.instruction import Instruction
from krepro.isa.registers import EXEC, mask_of

_LOGIC = re.compile(r"s_(mov|and|or|xor|andn2|and_not1|orn2|or_not1)(_saveexec)?_b(32|64)")
_OPERATIONS: dict[str, Callable[..., bool]] = {
    "mov": bool,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    **dict.fromkeys(("andn2", "and_not1"), operator.gt),  # `a and not b`
    **dict.fromkeys(("orn2", "or_not1"), operator.ge),  # `a or not b`
}
_CONSTANTS: dict[int | str, bool] = {"0": False, "-1": True}


class Lane(NamedTuple):
    """What is known of a lane at one place in the code."""

    is_active: bool
    bits: frozenset[tuple[int, bool]] = frozenset()  # each with the registers that hold its mask


class _Logic(NamedTuple):
    """A bitwise operation on whole masks. A mask is named by its set of registers."""

    operation: Callable[..., bool]
    sources: tuple[int | str, ...]  # a text is a constant
    destination: int
    saved_exec: int | None  # where a `saveexec` instruction puts the earlier EXEC


class LaneTracker:
    """The effect of a kernel's instructions on a lane."""

    def __init__(
        self, code: Sequence[Instruction], successors: Sequence[Sequence[int]], wave_size: int
    ) -> None:
        self._code = code
        self._wave_size = wave_size
        self._exec = EXEC if wave_size == 64 else mask_of("exec_lo")
        self._logic = list(map(self._read_logic, code))
        self._needed_after = self._find_needed_masks(successors)

    def after(self, index: int, lane: Lane) -> set[Lane]:
        """Return each state in which an instruction can leave a lane."""
        instruction, needed = self._code[index], self._needed_after[index]
        if not (lane.bits or instruction.writes & (needed | EXEC)):
            return {lane}
        lanes: set[Lane] = set()
        for bits in self._outcomes(index, dict(lane.bits) | {self._exec: lane.is_active}):
            states = [bits.pop(self._exec)] if self._exec in bits else [False, True]
            kept = frozenset(item for item in bits.items() if item[0] & needed)
            lanes.update(Lane(is_active, kept) for is_active in states)
        return lanes

    def _outcomes(self, index: int, before: dict[int, bool]) -> Iterator[dict[int, bool]]:
        """Yield the lane's known bits after an instruction, for each value of its unknown inputs."""
        instruction, logic = self._code[index], self._logic[index]

        def unwritten(bits: dict[int, bool]) -> dict[int, bool]:
            return {mask: bit for mask, bit in bits.items() if not mask & instruction.writes}

        if logic and instruction.writes & (self._needed_after[index] | EXEC):
            unknown = {one for one in logic.sources if one not in before and one not in _CONSTANTS}
            for guesses in itertools.product((False, True), repeat=len(unknown)):
                guessed = dict(zip(unknown, guesses, strict=True))
                values = _CONSTANTS | guessed
                values.update(before.items())
                bits = unwritten({one: bit for one, bit in values.items() if isinstance(one, int)})
                if logic.saved_exec:
                    bits[logic.saved_exec] = before[self._exec]
                bits[logic.destination] = logic.operation(*(values[one] for one in logic.sources))
                yield bits
            return

        bits = unwritten(before)
        if instruction.name.startswith("v_cmp") and not before[self._exec]:
            # A comparison gives 0 for an inactive lane.
            bits[self._exec] = False
            if instruction.opcode.destinations:
                bits[instruction.operands[0]] = False
        yield bits

    def _read_logic(self, instruction: Instruction) -> _Logic | None:
        match = _LOGIC.fullmatch(instruction.name)
        if match is None or int(match[3]) != self._wave_size:
            return None
        destination, *tokens = instruction.text.replace(",", "").split()[1:]
        sources = tuple(mask_of(token) or token for token in tokens)
        if match[2]:
            return _Logic(
                _OPERATIONS[match[1]], (*sources, self._exec), self._exec, mask_of(destination)
            )
        return _Logic(_OPERATIONS[match[1]], sources, mask_of(destination), None)

    def _find_needed_masks(self, successors: Sequence[Sequence[int]]) -> list[int]:
        """Return the registers after each instruction from which EXEC may still be computed.

        Bits in other registers are forgotten, since each would double the number of states.
        """
        before, after = [0] * len(self._code), [0] * len(self._code)
        has_changed = True
        while has_changed:
            has_changed = False
            for index in reversed(range(len(self._code))):
                instruction = self._code[index]
                for successor in successors[index]:
                    after[index] |= before[successor]
                needed = after[index] & ~instruction.writes
                if self._logic[index] and instruction.writes & (after[index] | EXEC):
                    needed |= instruction.sources & ~EXEC
                has_changed |= needed != before[index]
                before[index] = needed
        return after
