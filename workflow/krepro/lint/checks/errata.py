"""Find the errata that depend on the path to an instruction."""

from collections.abc import Iterator, Sequence

from krepro.isa.errata import FIRST_ACCESS_IN_CLAUSE, MOST_TENSOR_COPIES, TENSOR_QUEUE, Erratum
from krepro.isa.opcodes import Trait
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Place, Violation, ViolationKind


def check(graph: Graph, errata: Sequence[Erratum]) -> Iterator[Violation]:
    """Yield a violation for each place that has one of those errata."""
    finders = {FIRST_ACCESS_IN_CLAUSE: _first_accesses_in_clauses, TENSOR_QUEUE: _surplus_copies}
    for erratum, find in finders.items():
        for place in find(graph) if erratum in errata else ():
            message = f"{erratum.summary}: {place} ({erratum.source})"
            yield Violation(ViolationKind.ERRATUM, erratum.name, message, erratum.repair, place)


def _first_accesses_in_clauses(graph: Graph) -> list[Place]:
    """Return a vector memory instruction that starts a clause and can be a wave's first, if any."""
    waiting = [(0, False)]  # each node, and whether `s_clause` comes just before it
    seen = set(waiting)
    for node, starts_clause in waiting:
        block = graph.blocks[node]
        for index, instruction in enumerate(block.instructions):
            if instruction.traits & Trait.VMEM:
                if starts_clause:
                    return [block.place(index)]
                break
            starts_clause = instruction.name == "s_clause"
        else:
            following = {(successor, starts_clause) for successor in graph.successors[node]}
            waiting += sorted(following - seen)
            seen |= following
    return []


def _surplus_copies(graph: Graph) -> list[Place]:
    """Return the first tensor copy that can find the most that are allowed outstanding, if any."""
    places = []

    def transfer(node: int, outstanding: int) -> int:
        block = graph.blocks[node]
        for index, instruction in enumerate(block.instructions):
            if instruction.name == "s_wait_tensorcnt":
                outstanding = min(outstanding, instruction.immediate)
            elif instruction.name == "s_wait_idle":
                outstanding = 0
            elif instruction.opcode.prefix == "tensor":
                if outstanding == MOST_TENSOR_COPIES:
                    places.append(block.place(index))
                outstanding = min(outstanding + 1, MOST_TENSOR_COPIES)
        return outstanding

    if any(one.opcode.prefix == "tensor" for one in graph.distinct_instructions):
        dataflow.solve(graph, 0, transfer, lambda old, new: new if new > old else None)
    return sorted(places)[:1]
