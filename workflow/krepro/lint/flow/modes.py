"""Follow the settings of a wave of gfx1250 along every path, and give each VGPR its full number."""

from dataclasses import replace

from krepro.isa.banks import in_banks
from krepro.isa.wave_mode import MODE_SETTERS, WaveMode
from krepro.lint.flow.block import Block, Graph
from krepro.lint.flow.graph import number_nodes
from krepro.lint.violation import Violation, not_checked

MOST_MODES = 32  # with which one block can start

_Node = tuple[int, WaveMode]


def split_by_mode(graph: Graph) -> tuple[Graph, list[WaveMode]]:
    """Return a graph with a copy of each block for each mode that can reach it, and those modes."""
    problems = list(graph.problems)
    blocks: dict[_Node, Block] = {}
    edges: dict[_Node, list[_Node]] = {}
    reached: list[set[WaveMode]] = [set() for _ in graph.blocks]
    root = (0, WaveMode())
    reached[0].add(WaveMode())
    waiting = [root]
    while waiting:
        node = original, mode = waiting.pop()
        blocks[node], after = _run(graph.blocks[original], mode, problems)
        edges[node] = []
        if after is None:
            continue
        for successor in graph.successors[original]:
            if after not in reached[successor]:
                if len(reached[successor]) == MOST_MODES:
                    place = graph.blocks[original].place(-1)
                    message = (
                        f"more than {MOST_MODES} settings of MODE can reach the code after {place}"
                    )
                    problems.append(not_checked("wave-mode", message, place))
                    continue
                reached[successor].add(after)
                waiting.append((successor, after))
            edges[node].append((successor, after))

    order, successors = number_nodes(root, edges)
    split = Graph([blocks[node] for node in order], successors, problems)
    return split, [mode for _, mode in order]


def _run(block: Block, mode: WaveMode, problems: list[Violation]) -> tuple[Block, WaveMode | None]:
    """Return a block as it runs from a mode, and the mode after it. It ends where that is unknown."""
    instructions = []
    for index, instruction in enumerate(block.instructions):
        instructions.append(in_banks(instruction, mode.banks))
        if not instruction.traits & MODE_SETTERS:
            continue
        after = mode.after(instruction)
        if after is None:
            place = block.place(index)
            message = f"lint does not know the mode after {place}, so that code was not followed"
            problems.append(not_checked("wave-mode", message, place))
            return Block(block.start, place.address + 4 * instruction.words, instructions), None
        mode = after
    return replace(block, instructions=instructions), mode
