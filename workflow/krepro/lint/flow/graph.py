"""Join a kernel and the functions that it calls into one control-flow graph."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from krepro.lint.flow.block import Block, Graph
from krepro.lint.flow.function import Code, Function
from krepro.lint.violation import Violation

_Key = TypeVar("_Key", bound=Hashable)


class _Call(NamedTuple):
    """A function as one place calls it. What is pending at one call must not reach another's return."""

    entry: int
    link: int  # the registers that hold the return address
    return_address: int


_Node = tuple[_Call, int]  # the start of a block, in one call


def build_graph(code: Code, entry: int) -> Graph:
    """Return the graph of all the code that a wave can reach from `entry`."""
    functions: dict[tuple[int, int], Function] = {}
    blocks: dict[_Node, Block] = {}
    edges: dict[_Node, list[_Node]] = {}
    # The nodes at which each call can go on after its return
    returns_to: dict[_Call, list[_Node]] = {}

    kernel = _Call(entry, link=0, return_address=0)
    returns_to[kernel] = []
    waiting = [kernel]
    while waiting:
        call = waiting.pop()
        if (call.entry, call.link) not in functions:
            functions[call.entry, call.link] = Function(code, call.entry, call.link)
        for start, block in functions[call.entry, call.link].blocks.items():
            local = [(call, target) for target in sorted(block.targets)]
            blocks[call, start] = block
            edges[call, start] = [] if block.callees else local
            for address in sorted(block.callees):
                callee = _Call(address, block.instructions[-1].writes, block.end)
                if callee not in returns_to:
                    returns_to[callee] = []
                    waiting.append(callee)
                returns_to[callee] += local
                edges[call, start].append((callee, address))
    for node, block in blocks.items():
        if block.returns:
            edges[node] += returns_to[node[0]]

    order, successors = number_nodes((kernel, entry), edges)
    reached = {blocks[node] for node in order}
    problems = []
    for function in functions.values():
        problems += [one for one in function.problems if _can_happen(one, function, reached)]
    return Graph([blocks[node] for node in order], successors, problems)


def _can_happen(problem: Violation, function: Function, reached: set[Block]) -> bool:
    """Return whether a wave can get to a problem, which it cannot after a call that never returns.

    Some block should always hold a problem's address: `Function` adds an empty one where there is no
    instruction, and decodes the rest of a block that it shortens. If none does, nothing shows that
    a wave cannot get there, so the problem counts. Overlapping instructions give several holders.
    """
    assert problem.place is not None
    address = problem.place.address
    holders = [block for block in function.blocks.values() if block.covers(address)]
    return not holders or not reached.isdisjoint(holders)


def number_nodes(
    root: _Key, edges: Mapping[_Key, Sequence[_Key]]
) -> tuple[list[_Key], list[list[int]]]:
    """Return the reachable nodes in the order of a `Graph`, and the numbers of each one's successors."""
    order = _reverse_postorder(root, edges)
    numbers = {node: number for number, node in enumerate(order)}
    return order, [[numbers[successor] for successor in edges[node]] for node in order]


def _reverse_postorder(root: _Key, edges: Mapping[_Key, Sequence[_Key]]) -> list[_Key]:
    """Return the reachable nodes so that each comes before its successors, except along a loop."""
    postorder = []
    seen = {root}
    stack = [(root, reversed(edges[root]))]
    while stack:
        node, successors = stack[-1]
        for successor in successors:
            if successor not in seen:
                seen.add(successor)
                stack.append((successor, reversed(edges[successor])))
                break
        else:
            postorder.append(node)
            stack.pop()
    return postorder[::-1]
