"""Find the reads of an SGPR that need `s_wait_alu` on gfx12.

Once a VALU instruction has read a pair of SGPRs, later writes to the pair are not forwarded reliably.
A read of such a write must wait until the write has landed. This is a forward data flow.
"""

from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.hazards.rules import Rule
from krepro.isa.opcodes import Trait
from krepro.isa.registers import EXEC, M0, SCALARS, VCC, name_of
from krepro.isa.waits import AluField
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Block, Graph
from krepro.lint.violation import Violation, ViolationKind

_AFFECTED = SCALARS & ~(M0 | EXEC)
_EVEN_REGISTERS = sum(1 << number for number in range(0, SCALARS.bit_length(), 2))
# A field that is 0 waits for the writes of its kind.
_SALU_WRITES = AluField.SA_SDST.value
_VALU_VCC_WRITES, _VALU_SGPR_WRITES = AluField.VA_VCC.value, AluField.VA_SDST.value
_NO_WAIT = 0xFF9F
_SALU, _VALU, _WAITS_FOR_ALU = Trait.SALU, Trait.VALU, Trait.WAITS_FOR_ALU
_MEMORY, _FLAT_ENCODING = Trait.SMEM | Trait.VMEM, Trait.FLAT_ENCODING


class _State(NamedTuple):
    """Three sets of SGPRs."""

    tracked: int  # in a pair that a VALU instruction has read
    salu_written: int  # tracked, and with a write that may not have landed
    valu_written: int


class _EarlyRead(NamedTuple):
    position: int  # in its block
    registers: int
    fields: int  # of the wait that it needs


def check(graph: Graph, rule: Rule) -> Iterator[Violation]:
    """Yield a violation for each missing `s_wait_alu`."""
    early_reads: dict[int, list[_EarlyRead]] = {}

    def transfer(node: int, state: _State) -> _State:
        early_reads[node] = []
        return _transfer(graph.blocks[node], state, early_reads[node])

    dataflow.solve(graph, _State(0, 0, 0), transfer, _join)
    for node, reads in sorted(early_reads.items()):
        for read in reads:
            place = graph.blocks[node].place(read.position)
            cause_block, cause_index = _find_writer(graph, node, read)
            cause = cause_block.place(cause_index)
            message = f"{rule.summary}: {place} reads {name_of(read.registers)} after {cause}"
            repair = f"insert `s_wait_alu {_NO_WAIT & ~read.fields:#x}` before {place.address:#x}"
            yield Violation(ViolationKind.HAZARD, rule.name, message, repair, place, cause)


def _join(old: _State, new: _State) -> _State | None:
    joined = _State(old[0] | new[0], old[1] | new[1], old[2] | new[2])
    return None if joined == old else joined


def _transfer(block: Block, state: _State, early_reads: list[_EarlyRead]) -> _State:
    """Return the state after a block, and add the block's early reads to the list."""
    tracked, salu_written, valu_written = state
    for index, instruction in enumerate(block.instructions):
        traits = instruction.traits
        if traits & _MEMORY:
            if not traits & _FLAT_ENCODING:  # These wait for all earlier writes of SGPRs.
                salu_written = valu_written = 0
            continue
        if traits & _WAITS_FOR_ALU:
            if not instruction.immediate & _SALU_WRITES:
                salu_written = 0
            if not instruction.immediate & _VALU_VCC_WRITES:
                valu_written &= ~VCC
            if not instruction.immediate & _VALU_SGPR_WRITES:
                valu_written &= VCC
            continue
        if not instruction.touches & _AFFECTED:
            continue

        reads = instruction.reads & _AFFECTED
        if traits & _SALU:  # A scalar read waits for the VALU's writes by itself.
            if reads & VCC and valu_written & VCC:
                salu_written &= ~VCC
                valu_written &= ~VCC
            if reads & ~VCC:
                valu_written &= VCC
        if early := reads & (salu_written | valu_written):
            fields = _SALU_WRITES if early & salu_written else 0
            fields |= _VALU_VCC_WRITES if early & valu_written & VCC else 0
            fields |= _VALU_SGPR_WRITES if early & valu_written & ~VCC else 0
            early_reads.append(_EarlyRead(index, early, fields))
            salu_written &= ~early
            valu_written &= ~early

        if traits & _VALU and reads & ~tracked:
            pairs = (reads | reads >> 1) & _EVEN_REGISTERS
            tracked |= pairs | pairs << 1
        writes = 0 if instruction.flow else instruction.writes & tracked  # A call's link is exempt.
        if writes & VCC:  # Only the latest write of VCC counts.
            salu_written &= ~VCC
            valu_written &= ~VCC
        if traits & _SALU:
            salu_written |= writes
        else:
            valu_written |= writes
    return _State(tracked, salu_written, valu_written)


def _find_writer(graph: Graph, node: int, read: _EarlyRead) -> tuple[Block, int]:
    """Return a nearest earlier instruction that writes one of the registers of an early read."""
    waiting = [(node, read.position)]
    seen = set()
    for node, end in waiting:
        block = graph.blocks[node]
        for index in reversed(range(end)):
            if block.instructions[index].writes & read.registers:
                return block, index
        for predecessor in graph.predecessors[node]:
            if predecessor not in seen:
                seen.add(predecessor)
                waiting.append((predecessor, len(graph.blocks[predecessor].instructions)))
    raise AssertionError("an early read has no write")
