"""Find each use of SCC before a barrier instruction of gfx12 has written it.

The rule is that of LLVM's `SIInsertWaitcnts.cpp`: the write counts as a scalar load, and that of
`s_barrier_signal_isfirst` has also arrived after `s_barrier_wait` for the same constant barrier.
"""

from collections.abc import Iterator

from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.scc import may_write_scc, reads_scc
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Place, Violation, ViolationKind

_State = frozenset[Place]  # the instructions that may still be writing SCC


def check(graph: Graph) -> Iterator[Violation]:
    """Yield a violation for each missing wait."""
    if not graph.with_trait(Trait.WRITES_SCC_LATE):
        return
    found: dict[tuple[int, int], Violation] = {}  # by node and position

    def transfer(node: int, pending: _State) -> _State:
        block = graph.blocks[node]
        for index, instruction in enumerate(block.instructions):
            if pending and (reads_scc(instruction) or may_write_scc(instruction)):
                found[node, index] = _describe(instruction, block.place(index), min(pending))
                pending = frozenset()
            if instruction.traits & Trait.WRITES_SCC_LATE:
                pending = frozenset({block.place(index)})
            elif instruction.waits_for_scalar_loads:
                pending = frozenset()
            elif instruction.name == "s_barrier_wait":
                barrier = (
                    instruction.immediate ^ 0x8000
                ) - 0x8000  # LLVM prints -1 as 0xffff here.
                signal = f"s_barrier_signal_isfirst {barrier}"
                pending = frozenset(writer for writer in pending if writer.text != signal)
        return pending

    nothing: _State = frozenset()
    dataflow.solve(graph, nothing, transfer, lambda old, new: None if new <= old else old | new)
    yield from found.values()


def _describe(user: Instruction, place: Place, writer: Place) -> Violation:
    is_read = reads_scc(user)
    action = "reads" if is_read else "overwrites"
    message = f"{place} {action} SCC, which {writer} may still be writing"
    rule = "read-before-wait" if is_read else "write-before-wait"
    repair = f"insert `s_wait_kmcnt 0x0` before {place.address:#x}"
    return Violation(ViolationKind.WAIT, rule, message, repair, place, writer)
