"""Find each register that is read or overwritten before the wait for its load.

This is a forward data flow. A pending load has an age, which is the least number of younger
operations in its queue on any path. A wait for N ends the loads of age N or more.
"""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.halves import data_half, stored_data
from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.registers import name_of
from krepro.isa.waits import Queue, WaitRules
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Block, Graph
from krepro.lint.flow.comparisons import split_by_comparisons
from krepro.lint.violation import Place, Violation, ViolationKind


class _Site(NamedTuple):
    """An instruction, by its position in a block."""

    block: Block
    position: int

    @property
    def instruction(self) -> Instruction:
        return self.block.instructions[self.position]

    @property
    def place(self) -> Place:
        return self.block.place(self.position)


# One queue's pending loads, by their registers. Each has its serial number and its site. The age of
# a load is the number of operations that the current block has issued, minus that serial number.
_Loads = dict[int, tuple[int, _Site]]
_State = tuple[_Loads, ...]  # by queue
# An operation that may finish out of order is also entered under the empty set of registers.
_UNORDERED = 0
_QUEUES = tuple(Queue)


class _EarlyUse(NamedTuple):
    """An instruction that uses a register of a pending load."""

    site: _Site
    load: _Site
    registers: int
    # For every load that is pending there, the wait that would end it
    waits: dict[_Site, dict[Queue, int]]


def check(graph: Graph, rules: WaitRules, *, has_lds: bool) -> Iterator[Violation]:
    """Yield a violation for each missing wait. Without `has_lds`, FLAT cannot reach LDS."""
    found = {(one.place, one.cause): one for one in _find(graph, rules, has_lds=has_lds)}
    # Only a kernel with findings pays for a closer look at its paths.
    split = split_by_comparisons(graph) if found else None
    if split is None:
        yield from found.values()
        return
    for violation in _find(split, rules, has_lds=has_lds):
        # The repair from the plain graph is one that holds for all copies of a block.
        yield found.get((violation.place, violation.cause), violation)


def _find(graph: Graph, rules: WaitRules, *, has_lds: bool) -> Iterator[Violation]:
    """Yield a violation for each wait that is missing on some path of a graph."""
    flow = _WaitFlow(graph, rules, has_lds=has_lds)
    nothing_pending: _State = tuple({} for _ in Queue)
    dataflow.solve(graph, nothing_pending, flow.transfer, _join)

    uses = []
    for node in sorted(flow.early_uses):
        uses += flow.early_uses[node]
    for group in _group_by_missing_wait(uses):
        yield _describe(group, rules)


def _join(old: _State, new: _State) -> _State | None:
    """Return the loads of both states, each with its lesser age, or None if that is the old state."""
    joined = list(old)
    is_changed = False
    for queue, loads in enumerate(new):
        known = old[queue]
        if loads and loads != known:
            younger = {
                registers: load
                for registers, load in loads.items()
                if registers not in known or load[0] > known[registers][0]
            }
            if younger:
                joined[queue] = known | younger
                is_changed = True
    return tuple(joined) if is_changed else None


def _loading_registers(queues: list[_Loads]) -> int:
    registers = 0
    for loads in queues:
        if loads:
            registers = functools.reduce(operator.or_, loads, registers)
    return registers


def _after_wait(loads: _Loads, issued: int, count: int) -> _Loads:
    """Return the loads that may still be pending once at most `count` operations are outstanding."""
    if count == 0:
        return {}
    if _UNORDERED in loads:
        return loads
    oldest_pending = issued - count + 1
    return {registers: load for registers, load in loads.items() if load[0] >= oldest_pending}


class _WaitFlow:
    """The transfer function of the data flow, which also collects the early uses."""

    def __init__(self, graph: Graph, rules: WaitRules, *, has_lds: bool) -> None:
        self.early_uses: dict[int, list[_EarlyUse]] = {}  # by node
        self._graph = graph
        self._depths = [rules.depths[queue] for queue in Queue]
        self._unused_queue = Queue.NONE if has_lds else Queue.LDS  # for the result of a FLAT load

    def transfer(self, node: int, state: _State) -> _State:
        """Return the pending loads after a node, given those before it."""
        block = self._graph.blocks[node]
        self.early_uses.pop(node, None)
        queues = [loads.copy() for loads in state]
        issued = [0] * len(queues)
        loading = _loading_registers(queues)

        for index, instruction in enumerate(block.instructions):
            if loading & instruction.touches:
                self._use(node, _Site(block, index), queues, issued)
                loading = _loading_registers(queues)
            counting = instruction.counting
            if counting is None:
                continue
            for queue, count in counting.waits:
                if queues[queue]:
                    queues[queue] = _after_wait(queues[queue], issued[queue], count)
                    loading = _loading_registers(queues)
            for queue in counting.queues:
                issued[queue] += 1
                if counting.finishes_in_any_order:
                    queues[queue][_UNORDERED] = (issued[queue], _Site(block, index))
                if instruction.writes and (
                    queue != self._unused_queue or len(counting.queues) == 1
                ):
                    queues[queue][instruction.writes] = (issued[queue], _Site(block, index))
                    loading |= instruction.writes

        for queue, count in zip(_QUEUES, issued, strict=True):
            if count and queues[queue]:
                pending = _after_wait(queues[queue], count, self._depths[queue]).items()
                queues[queue] = {key: (serial - count, site) for key, (serial, site) in pending}
        return tuple(queues)

    def _use(self, node: int, site: _Site, queues: list[_Loads], issued: list[int]) -> None:
        """Record each pending load that an instruction must wait for, and count it as finished."""
        instruction = site.instruction
        conflicts = {}
        for queue, loads in enumerate(queues):
            if not loads:
                continue
            loads = queues[queue] = _after_wait(loads, issued[queue], self._depths[queue])
            for registers, (_, load) in loads.items():
                is_used = registers & instruction.touches
                if is_used and not _is_safe(load.instruction, instruction):
                    conflicts[registers] = load
        if not conflicts:
            return

        waits: dict[_Site, dict[Queue, int]] = {}
        for queue, loads in zip(_QUEUES, queues, strict=True):
            for registers, (serial, load) in list(loads.items()):
                age = 0 if _UNORDERED in loads else issued[queue] - serial
                waits.setdefault(load, {})[queue] = age
                if registers in conflicts:
                    del loads[registers]
        for registers, load in conflicts.items():
            use = _EarlyUse(site, load, registers & instruction.touches, waits)
            self.early_uses.setdefault(node, []).append(use)


def _is_safe(load: Instruction, user: Instruction) -> bool:
    """Return whether a memory instruction may use a register that a load is still writing."""
    if load.counting is None or user.counting is None:
        return False
    if _use_different_halves(load, user):
        return True
    is_same_queue = load.counting.queues == user.counting.queues
    are_in_order = load.counting.writes_in_order and user.counting.writes_in_order
    return is_same_queue and are_in_order and not load.writes & user.reads


def _use_different_halves(load: Instruction, user: Instruction) -> bool:
    """Return whether two accesses of one unit have the two halves of a register as their data."""
    units = Trait.VMEM | Trait.LDS
    if load.traits & units != user.traits & units or load.opcode.prefix == "flat":
        return False
    if {data_half(load), data_half(user)} != {"l", "h"}:
        return False
    uses = sum(bool(operand & load.writes) for operand in user.operands)
    if user.writes:
        return uses == 1 and user.writes == load.writes
    return uses == 1 and stored_data(user) == load.writes


def _group_by_missing_wait(uses: list[_EarlyUse]) -> Iterator[list[_EarlyUse]]:
    """Yield each first early use with the later uses of all loads that were pending at it."""
    by_load: dict[_Site, list[int]] = {}
    for number, use in enumerate(uses):
        by_load.setdefault(use.load, []).append(number)
    for use in uses:
        if use.load in by_load:
            numbers: list[int] = []
            for load in use.waits:
                numbers += by_load.pop(load, ())
            yield [uses[number] for number in sorted(numbers)]


def _describe(group: list[_EarlyUse], rules: WaitRules) -> Violation:
    """Return the violation for the early uses that one wait would have prevented."""
    first = group[0]
    place, load = first.site.place, first.load.place
    read = first.registers & first.site.instruction.reads
    action = f"reads {name_of(read)}" if read else f"overwrites {name_of(first.registers)}"
    message = f"{place} {action}, which {load} may still be loading"
    rule = "read-before-wait" if read else "write-before-wait"
    return Violation(ViolationKind.WAIT, rule, message, _repair(group, rules), place, load)


def _repair(group: list[_EarlyUse], rules: WaitRules) -> str:
    """Return the waits to insert. Each block gets one before its first early use, where that is enough."""
    insertions: dict[_Site, tuple[_EarlyUse, dict[Queue, int]]] = {}
    for use in group:
        covering = (
            earlier
            for earlier, _ in insertions.values()
            if earlier.site.block is use.site.block and use.load in earlier.waits
        )
        anchor = next(covering, use)
        _, counts = insertions.setdefault(anchor.site, (anchor, {}))
        for queue, count in anchor.waits[use.load].items():
            counts[queue] = min(count, counts.get(queue, count))

    phrases = []
    for site, (_, counts) in insertions.items():
        waits = " and ".join(f"`{wait}`" for wait in rules.format_wait(counts))
        phrases.append(f"{waits} before {site.place.address:#x}")
    return "insert " + ", and ".join(phrases)
