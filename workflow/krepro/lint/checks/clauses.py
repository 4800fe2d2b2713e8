"""Find the loads that overwrite a source of their own clause.

A clause is a string of scalar or of vector memory instructions. With XNACK, a page fault makes the
hardware issue a clause's instructions again, so their sources must outlast it.
"""

import itertools
from collections.abc import Iterator

from krepro.isa.hazards.rules import Rule
from krepro.isa.opcodes import Trait
from krepro.isa.registers import name_of
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Violation, ViolationKind

_UNITS = Trait.SMEM | Trait.VMEM
# The manuals give the rule only for scalar clauses. For vector clauses its source is LLVM, which
# looks five instructions back. A longer scalar clause than this has run out of SGPRs to load.
_REACHES: dict[int, int] = {Trait.VMEM: 5, Trait.SMEM: 128}


def check(graph: Graph, rule: Rule) -> Iterator[Violation]:
    """Yield a violation for each place at which a clause must end."""
    for block in _straight_runs(graph):
        units = [instruction.traits & _UNITS for instruction in block.instructions]
        start = 0
        for index in itertools.compress(range(len(units)), units):
            if index == 0 or units[index - 1] != units[index]:
                start = index
                continue
            start = max(start, index - _REACHES[units[index]])
            if conflict := _find_conflict(block, range(start, index + 1)):
                yield _describe(block, index, *conflict, rule)
                start = index


def _straight_runs(graph: Graph) -> Iterator[Block]:
    """Yield the blocks, with those joined that only a label separates, since a label ends no clause."""
    run: list[Block] = []
    for block in sorted(set(graph.blocks), key=lambda block: block.start):
        if run and (run[-1].end != block.start or run[-1].instructions[-1].flow):
            yield _joined(run)
            run = []
        if block.instructions:
            run.append(block)
    if run:
        yield _joined(run)


def _joined(blocks: list[Block]) -> Block:
    instructions = itertools.chain.from_iterable(block.instructions for block in blocks)
    return Block(blocks[0].start, blocks[-1].end, list(instructions))


def _find_conflict(block: Block, clause: range) -> tuple[int, int] | None:
    """Return the indices of a load and of the instruction whose source it overwrites, or None.

    As in LLVM, there is no conflict unless a load comes before the clause's last instruction. A source
    that is overwritten before it is read needs a wait, which another check reports.
    """
    instructions = block.instructions
    sources = results = 0
    has_early_load = False
    conflict = None
    for writer in clause:
        instruction = instructions[writer]
        sources |= instruction.sources & ~results
        results |= instruction.writes
        if instruction.writes:
            has_early_load |= writer != clause[-1]
            if instruction.writes & sources:
                readers = (
                    index for index in clause if instructions[index].sources & instruction.writes
                )
                conflict = writer, next(readers)
    return conflict if has_early_load else None


def _describe(block: Block, last: int, writer: int, reader: int, rule: Rule) -> Violation:
    """Return the violation for a clause that must end before its instruction number `last`."""
    register = name_of(block.instructions[writer].writes & block.instructions[reader].sources)
    place = block.place(last)
    cause = block.place(writer if writer != last else min(reader, last - 1))
    source = "its own source" if reader == writer else f"a source of {block.place(reader)}"
    detail = f"{block.place(writer)} overwrites {register}, {source}"
    if last != writer:
        detail += f", and the clause goes on with {place}"
    elif reader == writer:
        detail += f", in a clause with {cause}"
    repair = f"insert `s_nop 0` before {place.address:#x}, or build for `xnack-`"
    return Violation(
        ViolationKind.HAZARD, rule.name, f"{rule.summary}: {detail}", repair, place, cause
    )
