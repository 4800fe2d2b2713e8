"""Find the pairs of instructions that lack the instructions which must come between them."""

import functools
from collections.abc import Iterator

from krepro.isa.hazards.rules import SeparatorRule
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Place, Violation, ViolationKind


def check(graph: Graph, rules: tuple[SeparatorRule, ...]) -> Iterator[Violation]:
    """Yield a violation for each instruction that comes too soon after another."""
    present = graph.distinct_traits
    for rule in rules:
        first_traits = set(filter(rule.first.matches, present))
        if not (first_traits and any(map(rule.second.matches, present))):
            continue
        causes: dict[Place, tuple[int, Place]] = {}  # each with the number of repairs that it needs
        for node, block in enumerate(graph.blocks):
            for index, first in enumerate(block.instructions):
                if first.traits in first_traits:
                    for second, count in _follow(graph, node, index, rule):
                        if second not in causes or count >= causes[second][0]:
                            causes[second] = count, block.place(index)
        for second, (count, cause) in sorted(causes.items()):
            message = f"{rule.summary}: {second} follows {cause} too closely"
            times = f" {count} times" if count > 1 else ""
            repair = f"insert `{rule.repair}`{times} before {second.address:#x}"
            yield Violation(ViolationKind.HAZARD, rule.name, message, repair, second, cause)


def _follow(
    graph: Graph, node: int, index: int, rule: SeparatorRule
) -> Iterator[tuple[Place, int]]:
    """Yield each path's first instruction that has the hazard with the given one, and its repairs."""
    first = graph.blocks[node].instructions[index]
    watched = rule.first.registers(first)
    waiting = [
        (node, index + 1, tuple(separator.number_after(first) for separator in rule.separators))
    ]
    seen = set()
    while waiting:
        node, start, missing = waiting.pop()
        block = graph.blocks[node]
        for position in range(start, len(block.instructions)):
            second = block.instructions[position]
            is_second = watched & second.touches and rule.second.matches(second.traits)
            is_pair = is_second and rule.shared_registers(first, second)
            if is_pair and not (rule.unless and rule.unless(first, second)):
                yield block.place(position), missing[0] if rule.repeats_repair else 1
                break
            missing = _count(rule, missing, second.traits)
            if 0 in missing:
                break
        else:
            for successor in graph.successors[node]:
                if (successor, missing) not in seen:
                    seen.add((successor, missing))
                    waiting.append((successor, 0, missing))


@functools.cache
def _count(rule: SeparatorRule, missing: tuple[int, ...], traits: int) -> tuple[int, ...]:
    """Return how many of each separator are still missing after an instruction with these traits."""
    counts = []
    for separator, count in zip(rule.separators, missing, strict=True):
        is_separator = traits & separator.any_of and not traits & separator.none_of
        counts.append(count - 1 if is_separator else count)
    return tuple(counts)
