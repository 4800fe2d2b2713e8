"""Find each use of a register that an earlier instruction of gfx1250 still holds.

`isa/hazards/holds.py` has the rules. This is a forward data flow like that of `waits.py`: a hold has
an age in each of its streams, which is the least number of younger operations on any path.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from krepro.isa.hazards.holds import (
    DEPTHS,
    RULES,
    TRANSLATION,
    VALU_RULES,
    Hold,
    Stream,
    Use,
    effect_of,
)
from krepro.isa.registers import name_of
from krepro.isa.wave_mode import MODE_SETTERS, WaveMode
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Violation, ViolationKind

_TIDY_EVERY = 32  # instructions, so that the holds which have ended by themselves do not pile up


class _Holder(NamedTuple):
    """The instruction that has a hold."""

    # For each of the hold's streams. Its age is the number that the current block has issued, minus this.
    serials: tuple[int, ...]
    block: Block
    position: int


_State = dict[Hold, _Holder]


def check(graph: Graph, modes: Sequence[WaveMode], *, may_replay: bool) -> Iterator[Violation]:
    """Yield a violation for each missing wait. `modes` has the mode at the start of each node."""
    found: dict[int, list[Violation]] = {}

    def transfer(node: int, state: _State) -> _State:
        run = _Run(graph.blocks[node], state)
        found[node] = list(run.find_violations(modes[node]))
        return run.final_state()

    nothing_held: _State = {}
    dataflow.solve(graph, nothing_held, transfer, _join)
    for node in sorted(found):
        yield from (one for one in found[node] if may_replay or one.rule != TRANSLATION.name)


def _join(old: _State, new: _State) -> _State | None:
    """Return the holds of both states, each with its lesser ages, or None if that is the old state."""
    changes = {}
    for hold, holder in new.items():
        if hold not in old:
            changes[hold] = holder
        elif (serials := tuple(map(max, old[hold].serials, holder.serials))) != old[hold].serials:
            changes[hold] = holder._replace(serials=serials)
    return old | changes if changes else None


class _Run:
    """One pass through a block."""

    def __init__(self, block: Block, state: _State) -> None:
        self._block = block
        self._issued = [0] * len(Stream)
        self._keep(state)

    def _keep(self, state: _State) -> None:
        """Replace the holds, and the two summaries that spare most instructions a look at them."""
        self._state = dict(state)
        self._registers = dict.fromkeys(RULES, 0)
        self._streams: set[Stream] = set()
        for hold in state:
            self._registers[hold.rule] |= hold.registers
            self._streams.update(hold.streams)

    def find_violations(self, mode: WaveMode) -> Iterator[Violation]:
        """Go through the block from a mode, and yield a violation for each missing wait."""
        issued = self._issued
        for position, instruction in enumerate(self._block.instructions):
            effect = effect_of(instruction, mode.replays_groups, mode.is_expert)
            waits, uses, replaces, joins, holds = effect
            for stream, count in waits:
                if stream in self._streams:
                    self._wait(stream, count)
            for use in uses:
                if use.registers & self._registers[use.rule]:
                    yield from self._check_use(use, position)
            if replaces:
                self._release_by_valu(replaces)
            if position % _TIDY_EVERY == 0:
                self._wait_for(DEPTHS)
            for stream in joins:
                issued[stream] += 1
            for hold in holds:
                serials = tuple(issued[one] + (one is hold.ends_with_next) for one in hold.streams)
                self._state[hold] = _Holder(serials, self._block, position)
                self._registers[hold.rule] |= hold.registers
                self._streams.update(hold.streams)
            if instruction.traits & MODE_SETTERS:
                mode = mode.after(instruction) or mode  # The block ends at an unknown mode.

    def final_state(self) -> _State:
        """Return the holds after the block, with the serial numbers that the next block needs."""
        self._wait_for(DEPTHS)
        state = {}
        for hold, holder in self._state.items():
            issued = [self._issued[stream] for stream in hold.streams]
            serials = tuple(map(operator.sub, holder.serials, issued))
            state[hold] = holder._replace(serials=serials)
        return state

    def _wait(self, stream: Stream, count: int) -> None:
        counts = list(DEPTHS)
        counts[stream] = min(count, counts[stream])
        self._wait_for(counts)

    def _wait_for(self, counts: Sequence[int]) -> None:
        """Drop the holds that have ended once each stream has at most its count outstanding."""
        last_ended = list(map(operator.sub, self._issued, counts)).__getitem__
        pending = {}
        for hold, holder in self._state.items():
            if all(map(operator.gt, holder.serials, map(last_ended, hold.streams))):
                pending[hold] = holder
        self._keep(pending)

    def _release_by_valu(self, registers: int) -> None:
        """Take registers out of the holds of VALU instructions."""
        for hold in [hold for hold in self._state if hold.registers & registers]:
            if hold.rule in VALU_RULES:
                holder = self._state.pop(hold)
                if hold.registers & ~registers:
                    rest = hold._replace(registers=hold.registers & ~registers)
                    self._state = _join(self._state, {rest: holder}) or self._state

    def _check_use(self, use: Use, position: int) -> Iterator[Violation]:
        """Yield a violation if a used register is held, and go on as if its repair were there."""
        self._wait_for(DEPTHS)
        ages = {}
        for hold, holder in self._state.items():
            is_shared = hold.registers & use.registers and {hold.half, use.half} != {"l", "h"}
            if hold.rule is use.rule and is_shared:
                ages[hold] = self._issued[hold.streams[0]] - holder.serials[0]
        for hold in [hold for hold in ages if hold.streams[0] is use.follows]:
            age = ages.pop(hold)
            if use.rule.stalls_followers:
                self._wait(hold.streams[0], age)
        if not ages:
            return

        youngest = min(ages, key=ages.__getitem__)
        holder = self._state[youngest]
        rule, count = use.rule, min(ages[youngest], use.rule.largest_count)
        for stream in {hold.streams[0] for hold in ages}:
            self._wait(stream, count)
        place, cause = self._block.place(position), holder.block.place(holder.position)
        register = name_of(youngest.registers & use.registers)
        message = f"{rule.summary}: {place} uses {register} after {cause}"
        repair = f"insert `{rule.wait.format(count)}` before {place.address:#x}"
        yield Violation(ViolationKind.HAZARD, rule.name, message, repair, place, cause)
