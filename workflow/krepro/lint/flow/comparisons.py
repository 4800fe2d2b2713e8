"""Leave out the paths on which one comparison of an unchanged SGPR has two different results.

Assembly often skips a load after `s_cmp_eq_u32 s5, 0`, and later skips its wait after the same
comparison. No wave runs the load and skips the wait, but a plain graph has that path.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Flow, Trait
from krepro.isa.registers import NUMBERED_SGPRS, SCALARS
from krepro.isa.scc import may_write_scc
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Block, Graph
from krepro.lint.flow.graph import number_nodes

MOST_COMPARISONS = 64  # that are followed in one kernel
MOST_COPIES = 8  # of one block. Any further path goes to one more copy, in which nothing is known.

_WITH_A_CONSTANT = re.compile(r"s_cmp(k?)_(\w\w)_([iu])(?:32|64) s[\d\[:\]]+, (-?\d+|0x[\da-f]+)")
_OPPOSITES = {"lg": "eq", "ge": "lt", "le": "gt"}
_CALLS = (Flow.CALL, Flow.INDIRECT_CALL)


class _Comparison(NamedTuple):
    """A question about an SGPR, or about a pair of them."""

    registers: int
    relation: str  # `eq`, or `lt` or `gt` with `i` or `u`
    constant: int


class _Branch(NamedTuple):
    """A block's last instruction, where a comparison decides it."""

    comparison: _Comparison
    is_taken_if: bool
    target: int


_Facts = frozenset[tuple[_Comparison, bool]]  # each comparison whose result is known
_Node = tuple[int, _Facts]
_NOTHING: _Facts = frozenset()


def split_by_comparisons(graph: Graph) -> Graph | None:
    """Return a graph with a copy of each block for each set of known results that can reach it.

    Return None if that rules out no path.
    """
    branches = [_deciding_branch(block) for block in graph.blocks]
    # A late write of SCC can replace the result of any comparison.
    if not any(branches) or graph.with_trait(Trait.WRITES_SCC_LATE):
        return None
    written = _changing_registers(graph)
    ahead = _comparisons_ahead(graph, branches, written)

    root = (0, _NOTHING)
    copies: list[set[_Facts]] = [set() for _ in graph.blocks]
    copies[0].add(_NOTHING)
    edges: dict[_Node, list[_Node]] = {}
    waiting = [root]
    has_ruled_out = False
    while waiting:
        node = original, before = waiting.pop()
        edges[node] = []
        kept = {fact for fact in before if not fact[0].registers & written[original]}
        for successor in graph.successors[original]:
            facts = set(kept)
            if branch := branches[original]:
                is_taken = graph.blocks[successor].start == branch.target
                result = is_taken == branch.is_taken_if
                if (branch.comparison, not result) in kept:
                    has_ruled_out = True
                    continue
                facts.add((branch.comparison, result))
            after = frozenset(fact for fact in facts if fact[0] in ahead[successor])
            if after not in copies[successor] and len(copies[successor]) >= MOST_COPIES:
                after = _NOTHING
            if after not in copies[successor]:
                copies[successor].add(after)
                waiting.append((successor, after))
            edges[node].append((successor, after))
    if not has_ruled_out:
        return None

    order, successors = number_nodes(root, edges)
    return Graph([graph.blocks[original] for original, _ in order], successors, graph.problems)


def _deciding_branch(block: Block) -> _Branch | None:
    """Return a block's branch on SCC, if that comes from a comparison in the block that still holds."""
    if not block.instructions or not block.instructions[-1].name.startswith("s_cbranch_scc"):
        return None
    *earlier, last = block.instructions
    position = next((n for n in reversed(range(len(earlier))) if may_write_scc(earlier[n])), None)
    if position is None or last.branch_offset == 0:
        return None
    match = _WITH_A_CONSTANT.fullmatch(earlier[position].text)
    registers = earlier[position].sources
    if match is None or registers & (~NUMBERED_SGPRS | _written_by(earlier[position:])):
        return None

    is_short, relation, signedness, number = match.groups()
    constant = int(number, 0)
    if is_short and signedness == "i":
        constant = (constant & 0xFFFF ^ 0x8000) - 0x8000
    is_taken_if = (last.name == "s_cbranch_scc1") != (relation in _OPPOSITES)
    relation = _OPPOSITES.get(relation, relation)
    if relation != "eq":
        relation += signedness
    comparison = _Comparison(registers, relation, constant)
    return _Branch(comparison, is_taken_if, block.end + last.branch_offset)


def _written_by(instructions: Iterable[Instruction]) -> int:
    """Return the SGPRs that instructions may write, with those of a callee or a trap handler."""
    written = 0
    for instruction in set(instructions):
        is_relative = instruction.name.startswith(("s_movreld", "s_movrelsd"))
        leaves = instruction.flow in _CALLS or instruction.name == "s_trap"
        if is_relative or leaves or instruction.traits & Trait.UNSUPPORTED:
            return SCALARS
        written |= instruction.writes
    return written & SCALARS


def _changing_registers(graph: Graph) -> list[int]:
    """Return the SGPRs that can change in each node, which a pending load can make them do."""
    changing = [_written_by(block.instructions) for block in graph.blocks]

    def transfer(node: int, loading: int) -> int:
        changing[node] |= loading
        for instruction in graph.blocks[node].instructions:
            if instruction.traits & Trait.SMEM:
                loading |= instruction.writes
            elif loading and instruction.waits_for_scalar_loads:
                loading = 0
        return loading

    dataflow.solve(graph, 0, transfer, lambda old, new: old | new if new & ~old else None)
    return changing


def _comparisons_ahead(
    graph: Graph, branches: list[_Branch | None], written: list[int]
) -> list[set[_Comparison]]:
    """Return the repeated comparisons that can follow each node's start before their SGPR changes."""
    ahead: list[set[_Comparison]] = [set() for _ in graph.blocks]
    sites: dict[_Comparison, list[int]] = {}
    for node, branch in enumerate(branches):
        if branch:
            sites.setdefault(branch.comparison, []).append(node)
    repeated = [(one, nodes) for one, nodes in sites.items() if len(nodes) > 1]
    for comparison, waiting in repeated[:MOST_COMPARISONS]:
        while waiting:
            node = waiting.pop()
            if comparison not in ahead[node] and not comparison.registers & written[node]:
                ahead[node].add(comparison)
                waiting += graph.predecessors[node]
    return ahead
