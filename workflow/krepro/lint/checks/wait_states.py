"""Find the pairs of instructions that have too few wait states between them."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.hazards.rules import Registers, WaitStateRule, written
from krepro.isa.instruction import Instruction
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Kind, Place, Violation

_MOST_PER_NOP = 16


class _Shortfall(NamedTuple):
    """A path from one instruction to another that has too few wait states."""

    rule: WaitStateRule
    first: Place
    path: tuple[Place, ...]  # the instructions after the first, up to and with the second
    present: int
    needed: int


class _Producer:
    """The rules in which instructions with certain traits come first."""

    def __init__(self, rules: list[WaitStateRule]) -> None:
        self.reach = max(rule.wait_states for rule in rules)
        # These give the registers that a rule watches, besides those that the instruction writes.
        self.also_watched: set[Registers] = {rule.first.registers for rule in rules} - {written}
        self._rules = rules
        self.rules_before = functools.cache(self._find_rules_before)

    def _find_rules_before(self, traits: int) -> list[WaitStateRule]:
        """Return the rules whose second instruction can have these traits."""
        return [rule for rule in self._rules if rule.second.matches(traits)]


@functools.lru_cache(maxsize=4096)
def _producer(rules: tuple[WaitStateRule, ...], traits: int) -> _Producer | None:
    matching = [rule for rule in rules if rule.first.matches(traits)]
    return _Producer(matching) if matching else None


def check(graph: Graph, rules: tuple[WaitStateRule, ...]) -> Iterator[Violation]:
    """Yield a violation for each place that lacks wait states."""
    present = {instruction.traits for instruction in graph.distinct_instructions}
    possible = tuple(rule for rule in rules if any(map(rule.second.matches, present)))
    producers = {traits: _producer(possible, traits) for traits in present}

    shortfalls: dict[_Shortfall, None] = {}
    for node, block in enumerate(graph.blocks):
        for index, producer, watched in _suspects(block, producers):
            shortfalls |= dict.fromkeys(_follow(graph, node, index, producer, watched))
    for place, group in _group_by_missing_nop(list(shortfalls)):
        yield _describe(place, group)


def _suspects(
    block: Block, producers: dict[int, _Producer | None]
) -> Iterator[tuple[int, _Producer, int]]:
    """Yield each instruction that may start a hazard, with its rules and the registers to watch.

    This is a quick filter, which clears nearly all instructions without leaving their block.
    """
    instructions = block.instructions
    count = len(instructions)
    for after, first in enumerate(instructions, start=1):
        producer = producers[first.traits]
        if producer is None:
            continue
        watched = first.writes
        for registers in producer.also_watched:
            watched |= registers(first)

        left = watched
        is_suspect = after + producer.reach > count
        for second in instructions[after : after + producer.reach]:
            if left & second.touches:
                rules = producer.rules_before(second.traits)
                if rules and _most_needed(rules, first, second, left)[0]:
                    is_suspect = True
                    break
                left &= ~second.writes
                if not left:
                    is_suspect = False
                    break
        if is_suspect:
            yield after - 1, producer, watched


def _most_needed(
    rules: list[WaitStateRule],
    first: Instruction,
    second: Instruction,
    watched: int,
    across: int = -1,
) -> tuple[int, WaitStateRule]:
    """Return the wait states that a pair needs, and the rule that needs them.

    `across` has the traits of the instructions between the two.
    """
    most, strictest = 0, rules[0]
    for rule in rules:
        is_excused = rule.only_across and not rule.only_across & across
        if rule.shared_registers(first, second) & watched and not is_excused:
            needed = rule.needed_by(first, second) if rule.needed_by else rule.wait_states
            if needed > most:
                most, strictest = needed, rule
    return most, strictest


def _follow(
    graph: Graph, node: int, index: int, producer: _Producer, watched: int
) -> Iterator[_Shortfall]:
    """Yield each hazard of one instruction, on every path from it.

    A register is no longer watched once it is overwritten, since later readers depend on that write.
    """
    origin = graph.blocks[node]
    first = origin.instructions[index]
    # Each entry has a node, the index to go on at, the wait states so far, the watched registers,
    # the traits on the way, and the stretches of blocks on the way.
    waiting: list[tuple[int, int, int, int, int, tuple[tuple[Block, range], ...]]]
    waiting = [(node, index + 1, 0, watched, 0, ())]
    seen = set()
    while waiting:
        node, start, present, watched, across, stretches = waiting.pop()
        block = graph.blocks[node]
        for position, second in enumerate(
            block.instructions[start : start + producer.reach], start
        ):
            if watched & second.touches:
                if rules := producer.rules_before(second.traits):
                    needed, rule = _most_needed(rules, first, second, watched, across)
                    if needed > present:
                        path = _places((*stretches, (block, range(start, position + 1))))
                        yield _Shortfall(rule, origin.place(index), path, present, needed)
                watched &= ~second.writes
            present += second.wait_states
            across |= second.traits
            if present >= producer.reach or not watched:
                break
        else:
            stretches += ((block, range(start, len(block.instructions))),)
            for successor in graph.successors[node]:
                if (successor, present, watched) not in seen:
                    seen.add((successor, present, watched))
                    waiting.append((successor, 0, present, watched, across, stretches))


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
    return Violation(Kind.HAZARD, worst.rule.name, message, repair, second, worst.first)
