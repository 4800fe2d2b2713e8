"""Say where each element of a matrix instruction's operands lies: in which lane, and as which item.

A lane's items lie side by side in its registers, from the lowest bit of the first register on.
"""

from dataclasses import dataclass
from typing import Any

from krepro.isa.chips import MatrixLayout

Numbers = Any  # a number, or an array of them


@dataclass(frozen=True)
class Shape:
    """The shape of an instruction that multiplies `blocks` pairs of matrices into square results."""

    layout: MatrixLayout
    wave_size: int
    size: int  # the rows and the columns of a result
    depth: int  # the columns of A, and the rows of B
    blocks: int = 1


def input_place(
    shape: Shape, bits: int, block: Numbers, outer: Numbers, k: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the lane and the item of an element of A or B. `outer` is its row in A, or its column in B."""
    if shape.layout is MatrixLayout.GFX11_WMMA:  # Every further 16 lanes hold a copy.
        return outer, k

    # Groups of lanes alternate along k, and each gets a run of consecutive elements.
    if shape.layout is MatrixLayout.MFMA:
        groups = 64 // (shape.size * shape.blocks)
        run = min(shape.depth // groups, 32 if bits < 8 else 128 // bits)
    elif shape.layout is MatrixLayout.GFX12_WMMA:
        groups = 2
        run = shape.depth // (4 if bits == 16 else 2)
    elif shape.depth == 128:  # The order of k matters only where types are mixed, or scaled.
        groups = 2
        run = 32 if bits < 8 else 16
    else:
        groups = 2
        run = min(shape.depth // 2, 8)
    lane = outer + shape.size * (block + shape.blocks * (k // run % groups))
    item = k // (run * groups) * run + k % run

    items = shape.depth // groups
    if shape.layout is MatrixLayout.GFX12_WMMA and shape.wave_size == 64 and items * bits > 32:
        return _spread_over_64_lanes(lane, item, items)
    return lane, item


def result_place(
    shape: Shape, bits: int, block: Numbers, row: Numbers, column: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the lane and the item of an element of C, which are also those of D."""
    if shape.layout is MatrixLayout.GFX11_WMMA:  # A 16-bit element has a register to itself.
        groups = shape.wave_size // 16
        return column + 16 * (row % groups), row // groups * (32 // bits)
    if shape.layout is not MatrixLayout.MFMA:
        lane, item = column + 16 * (row // 8), row % 8
        return _spread_over_64_lanes(lane, item, 8) if shape.wave_size == 64 else (lane, item)
    if bits == 64 and shape.blocks > 1:
        return column + shape.size * (block + shape.blocks * row), 0 * row

    # The rows of all blocks are dealt out to the groups of lanes, a run of them at a time.
    groups = 64 // shape.size
    run = 1 if bits == 64 else 4
    overall_row = block * shape.size + row
    lane = column + shape.size * (overall_row // run % groups)
    return lane, overall_row // (run * groups) * run + overall_row % run


def scale_place(
    shape: Shape, choice: int, outer: Numbers, group: Numbers
) -> tuple[Numbers, Numbers]:
    """Return the lane and the byte of the scale for one group of k, in a row of A or a column of B.

    The registers hold several sets of scales, and `choice` is the number of one.
    """
    if shape.layout is MatrixLayout.MFMA:
        return outer + shape.size * group, choice
    return outer + shape.size * choice, group


def _spread_over_64_lanes(lane: Numbers, item: Numbers, items: int) -> tuple[Numbers, Numbers]:
    """Convert gfx12's layout for 32 lanes to that for 64, where the upper lanes hold the later items."""
    half = items // 2
    return lane + 32 * (item // half), item % half
