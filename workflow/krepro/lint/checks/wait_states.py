"""Find the pairs of instructions that have too few wait states between them."""

import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.hazards.rules import WaitStateRule, written
from krepro.isa.instruction import Instruction
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Place, Violation, ViolationKind

_MOST_PER_NOP = 16
_MOST_REMEMBERED = 1 << 15


class _Shortfall(NamedTuple):
    """A path from one instruction to another that has too few wait states."""

    rule: WaitStateRule
    first: Place
    path: tuple[Place, ...]  # the instructions after the first, up to and with the second
    present: int
    needed: int


class _Walk(NamedTuple):
    """A path from a hazard's first instruction, as far as it has been followed."""

    node: int
    start: int  # the index in that node at which the path goes on
    present: int  # wait states
    watched: int  # registers
    across: int = 0  # the traits of the instructions on the way
    stretches: tuple[tuple[Block, range], ...] = ()  # those instructions


class _Producer:
    """The rules in which instructions with certain traits come first."""

    def __init__(self, rules: list[WaitStateRule], example: Instruction) -> None:
        self.second_traits = 0  # An instruction with none of these is in no danger.
        for rule in rules:
            self.second_traits |= rule.second.any_of
        # For most producers, the reach is fixed and only the written registers are watched.
        self.is_plain = all(
            isinstance(rule.wait_states, int) and rule.first.registers is written for rule in rules
        )
        self.plain_reach = max(rule.most_after(example) for rule in rules)
        self.rules = rules


# For each set of rules, the producer of every set of traits that `check` has met
_PRODUCERS: dict[tuple[WaitStateRule, ...], dict[int, _Producer | None]] = {}


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _watch(producer: _Producer, first: Instruction) -> tuple[int, int]:
    """Return the most wait states that anything needs after an instruction, and the registers at risk."""
    reach = watched = 0
    for rule in producer.rules:
        reach = max(reach, rule.most_after(first))
        watched |= rule.first.registers(first)
    return reach, watched


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _may_conflict(producer: _Producer, first: Instruction, second: Instruction) -> bool:
    return _most_needed(producer.rules, first, second, watched=-1, across=-1)[0] > 0


def check(graph: Graph, rules: tuple[WaitStateRule, ...]) -> Iterator[Violation]:
    """Yield a violation for each place that lacks wait states."""
    present = functools.reduce(operator.or_, graph.distinct_traits, 0)
    possible = tuple(rule for rule in rules if rule.second.any_of & present)
    producers = _PRODUCERS.setdefault(possible, {})
    if not graph.distinct_traits <= producers.keys():
        for example in graph.distinct_instructions:
            if example.traits not in producers:
                matching = [rule for rule in possible if rule.first.matches(example.traits)]
                producers[example.traits] = _Producer(matching, example) if matching else None

    shortfalls: dict[_Shortfall, None] = {}
    for node, block in enumerate(graph.blocks):
        for index, producer in _suspects(block, producers):
            for shortfall in _follow(graph, node, index, producer):
                shortfalls[shortfall] = None
    for place, group in _group_by_missing_nop(list(shortfalls)):
        yield _describe(place, group)


def _suspects(
    block: Block, producers: dict[int, _Producer | None]
) -> Iterator[tuple[int, _Producer]]:
    """Yield the index of each instruction that may start a hazard, with its rules.

    This is a quick filter, which clears nearly all instructions without leaving their block.
    """
    instructions = block.instructions
    count = len(instructions)
    for after, first in enumerate(instructions, start=1):
        producer = producers[first.traits]
        if producer is None:
            continue
        if producer.is_plain:
            reach, watched = producer.plain_reach, first.writes
        else:
            reach, watched = _watch(producer, first)
        if after + reach > count:
            yield after - 1, producer
            continue
        for second in instructions[after : after + reach]:
            if watched & second.touches and second.traits & producer.second_traits:
                if _may_conflict(producer, first, second):
                    yield after - 1, producer
                    break
                if watched == second.writes:
                    break


def _most_needed(
    rules: list[WaitStateRule],
    first: Instruction,
    second: Instruction,
    watched: int,
    across: int,
) -> tuple[int, WaitStateRule]:
    """Return the wait states that a pair needs, and the rule that needs them.

    `across` has the traits of the instructions between the two.
    """
    most, strictest = 0, rules[0]
    for rule in rules:
        if not rule.second.matches(second.traits):
            continue
        is_excused = rule.only_across and not rule.only_across & across
        if rule.shared_registers(first, second) & watched and not is_excused:
            needed = rule.needed_between(first, second)
            if needed > most:
                most, strictest = needed, rule
    return most, strictest


def _follow(graph: Graph, node: int, index: int, producer: _Producer) -> Iterator[_Shortfall]:
    """Yield each hazard of one instruction, on every path from it.

    A register is no longer watched once it is overwritten, since later readers depend on that write.
    """
    origin = graph.blocks[node]
    first = origin.instructions[index]
    reach, watched = _watch(producer, first)
    waiting = [_Walk(node, index + 1, 0, watched)]
    seen = set()
    while waiting:
        node, start, present, watched, across, stretches = waiting.pop()
        block = graph.blocks[node]
        for position, second in enumerate(block.instructions[start : start + reach], start):
            if watched & second.touches:
                if second.traits & producer.second_traits and _may_conflict(
                    producer, first, second
                ):
                    needed, rule = _most_needed(producer.rules, first, second, watched, across)
                    if needed > present:
                        path = _places((*stretches, (block, range(start, position + 1))))
                        yield _Shortfall(rule, origin.place(index), path, present, needed)
                watched &= ~second.writes
            present += second.wait_states
            across |= second.traits
            if present >= reach or not watched:
                break
        else:
            stretches += ((block, range(start, len(block.instructions))),)
            for successor in graph.successors[node]:
                if (successor, present, watched) not in seen:
                    seen.add((successor, present, watched))
                    waiting.append(_Walk(successor, 0, present, watched, across, stretches))


def _places(stretches: tuple[tuple[Block, range], ...]) -> tuple[Place, ...]:
    places: list[Place] = []
    for block, indices in stretches:
        places += map(block.place, indices)
    return tuple(places)


def _group_by_missing_nop(shortfalls: list[_Shortfall]) -> Iterator[tuple[Place, list[_Shortfall]]]:
    """Yield places for an `s_nop`, each with all the shortfalls that it would end."""
    crossing: dict[Place, list[_Shortfall]] = {}
    for shortfall in shortfalls:
        for place in shortfall.path:
            crossing.setdefault(place, []).append(shortfall)

    ended: set[_Shortfall] = set()

    def still_open(place: Place) -> list[_Shortfall]:
        return [shortfall for shortfall in crossing[place] if shortfall not in ended]

    for shortfall in sorted(shortfalls, key=lambda shortfall: shortfall.path[-1]):
        if shortfall not in ended:
            best = max(reversed(shortfall.path), key=lambda place: len(still_open(place)))
            group = sorted(still_open(best), key=lambda other: other.path[-1])
            ended.update(group)
            yield best, group


def _describe(place: Place, group: list[_Shortfall]) -> Violation:
    worst = max(group, key=lambda shortfall: shortfall.needed - shortfall.present)
    second = worst.path[-1]
    unit = "wait state" if worst.needed == 1 else "wait states"
    message = (
        f"{worst.rule.summary}: {second} needs {worst.needed} {unit} after {worst.first}, "
        f"and has {worst.present}"
    )
    full_nops, rest = divmod(worst.needed - worst.present, _MOST_PER_NOP)
    counts = [_MOST_PER_NOP] * full_nops + [rest] * bool(rest)
    nops = " and ".join(f"`s_nop {count - 1}`" for count in counts)
    repair = f"insert {nops} before {place.address:#x}"
    return Violation(ViolationKind.HAZARD, worst.rule.name, message, repair, second, worst.first)
