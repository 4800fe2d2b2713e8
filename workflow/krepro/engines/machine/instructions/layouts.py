"""Which lane holds each element of a matrix instruction's operands, and which of its items it is.

A lane's items lie side by side in its registers, from the lowest bit of the first.
"""

from dataclasses import dataclass
from typing import Any

from krepro.engines.machine.instructions.chips import Generation

Numbers = Any  # a number, or an array of them


@dataclass(frozen=True)
class Shape:
    """An instruction multiplies `blocks` pairs of matrices, and each product is square."""

    generation: Generation
    size: int
    depth: int
    blocks: int = 1


def input_place(
    shape: Shape, bits: int, block: Numbers, outer: Numbers, k: Numbers
) -> tuple[Numbers, Numbers]:
    """The lane and the item. `outer` is a row of A, or a column of B."""
    if shape.generation is Generation.GFX11:  # the other half of the wave holds a copy
        return outer, k
    # Groups of lanes take turns along k, each with a run of elements.
    if shape.generation is Generation.GFX12:
        groups, run = 2, 4 if bits == 16 else shape.depth // 2
    else:
        groups = 64 // (shape.size * shape.blocks)
        run = min(shape.depth // groups, 16 if bits == 8 else 32)
    lane = outer + shape.size * (block + shape.blocks * (k // run % groups))
    return lane, k // (run * groups) * run + k % run


def result_place(
    shape: Shape, bits: int, block: Numbers, row: Numbers, column: Numbers
) -> tuple[Numbers, Numbers]:
    """The lane and the item, of C and of D."""
    if shape.generation is Generation.GFX11:  # a 16-bit item has a register to itself
        return column + 16 * (row % 2), row // 2 * (32 // bits)
    if shape.generation is Generation.GFX12:
        return column + 16 * (row // 8), row % 8
    if bits == 64 and shape.blocks > 1:
        return column + shape.size * (block + shape.blocks * row), 0 * row
    # The rows of all blocks are dealt out to the groups of lanes, a few at a time.
    groups, run = 64 // shape.size, 1 if bits == 64 else 4
    place = block * shape.size + row
    return column + shape.size * (place // run % groups), place // (
        run * groups
    ) * run + place % run
