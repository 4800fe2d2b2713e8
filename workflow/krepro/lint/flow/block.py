"""Basic blocks, and the graph of a kernel's blocks."""

import functools
import itertools
import operator
from dataclasses import dataclass, field

from krepro.isa.instruction import Instruction
from krepro.lint.violation import Place, Violation


@dataclass(eq=False)
class Block:
    """Instructions that run one after another. Only the last can lead elsewhere."""

    start: int
    end: int
    instructions: list[Instruction]
    # The addresses that can follow in the same function. After a call, that is the return address.
    targets: set[int] = field(default_factory=set)
    callees: set[int] = field(default_factory=set)
    returns: bool = False

    @functools.cached_property
    def addresses(self) -> list[int]:
        """The address of each instruction."""
        sizes = [4 * instruction.words for instruction in self.instructions[:-1]]
        return list(itertools.accumulate(sizes, initial=self.start))

    def covers(self, address: int) -> bool:
        """Return whether an address lies in the block. An empty block covers its start."""
        return address == self.start or self.start < address < self.end

    def place(self, index: int) -> Place:
        """Return the address and the text of one of the instructions."""
        return Place(self.addresses[index], self.instructions[index].text)


@dataclass(frozen=True)
class Graph:
    """A kernel's control-flow graph, with a copy of each function for each place that calls it.

    A node is an index into `blocks`. The nodes are in reverse postorder, so node 0 is the entry.
    """

    blocks: list[Block]
    successors: list[list[int]]
    problems: list[Violation]  # the places from which the code could not be followed

    @functools.cached_property
    def distinct_instructions(self) -> set[Instruction]:
        """Each instruction that the kernel can reach."""
        return set().union(*(block.instructions for block in self.blocks))

    @functools.cached_property
    def distinct_traits(self) -> set[int]:
        """The traits of each instruction that the kernel can reach."""
        return set(map(operator.attrgetter("traits"), self.distinct_instructions))

    def with_trait(self, trait: int) -> set[Instruction]:
        """Return the instructions that have a trait."""
        if not any(traits & trait for traits in self.distinct_traits):
            return set()
        return {one for one in self.distinct_instructions if one.traits & trait}

    @functools.cached_property
    def predecessors(self) -> list[list[int]]:
        """The nodes that lead to each node."""
        predecessors: list[list[int]] = [[] for _ in self.blocks]
        for node, successors in enumerate(self.successors):
            for successor in successors:
                predecessors[successor].append(node)
        return predecessors

    def places_of(self, wanted: set[Instruction]) -> list[tuple[Place, Instruction]]:
        """Return every place of the wanted instructions, in the order of their addresses."""
        places = {}
        for block in self.blocks if wanted else ():
            for index, instruction in enumerate(block.instructions):
                if instruction in wanted:
                    places[block.place(index)] = instruction
        return sorted(places.items())
