"""Find the loads that overwrite an address of their own clause.

A clause is a string of scalar or of vector memory instructions. With XNACK, a page fault makes the
hardware issue a clause's instructions again, so their sources must outlast it.
"""

from collections.abc import Iterator

from krepro.isa.hazards.rules import Rule
from krepro.isa.opcodes import Trait
from krepro.isa.registers import name_of
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Kind, Violation

_UNITS = Trait.SMEM | Trait.VMEM
# The manuals give the rule only for scalar clauses. For vector clauses its source is LLVM, which
# looks this many instructions back.
_VECTOR_REACH = 5


def check(graph: Graph, rule: Rule) -> Iterator[Violation]:
    """Yield a violation for each place at which a clause must end."""
    for block in set(graph.blocks):
        instructions = block.instructions
        accesses = [index for index, one in enumerate(instructions) if one.traits & _UNITS]
        start = end = unit = sources = results = 0
        for index in accesses:
            access = instructions[index]
            if index == end and unit == Trait.VMEM and index - start > _VECTOR_REACH:
                start = index - _VECTOR_REACH
                sources = results = 0
                for earlier in instructions[start:index]:
                    sources |= earlier.sources
                    results |= earlier.writes
            is_new_clause = index != end or access.traits & _UNITS != unit or not results
            if not is_new_clause and (results | access.writes) & (sources | access.sources):
                # A result that the clause goes on to read needs a wait, which another check reports.
                if not results & access.sources:
                    yield _describe(block, start, index, rule)
                is_new_clause = True
            if is_new_clause:
                start, unit, sources, results = index, access.traits & _UNITS, 0, 0
            sources |= access.sources
            results |= access.writes
            end = index + 1


def _describe(block: Block, start: int, last: int, rule: Rule) -> Violation:
    """Return the violation for a clause that must end before its instruction number `last`."""
    clause = range(start, last + 1)
    instructions = block.instructions
    writer, reader = next(
        (writer, reader)
        for writer in reversed(clause)
        for reader in clause
        if instructions[writer].writes & instructions[reader].sources
    )
    register = name_of(instructions[writer].writes & instructions[reader].sources)
    place = block.place(last)
    if writer != reader:
        cause = block.place(reader)
        detail = f"{place} overwrites {register}, which {cause} reads"
    else:
        cause = block.place(writer if writer < last else last - 1)
        detail = f"{place} shares a clause with {cause}, and one overwrites its own {register}"
    repair = f"insert `s_nop 0` before {place.address:#x}, or build for `xnack-`"
    return Violation(Kind.HAZARD, rule.name, f"{rule.summary}: {detail}", repair, place, cause)
