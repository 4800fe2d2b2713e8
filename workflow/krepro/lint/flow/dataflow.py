"""Solve a forward data-flow problem on a kernel's graph."""

from collections.abc import Callable
from typing import TypeVar

from krepro.lint.flow.block import Graph

State = TypeVar("State")


def solve(
    graph: Graph,
    initial: State,
    transfer: Callable[[int, State], State],
    join: Callable[[State, State], State | None],
) -> None:
    """Call `transfer` on each node until the states at the nodes' entries no longer change.

    `transfer` returns the state after a node, and its last call for a node gets the final state.
    `join` merges a new state into an old one, and returns None if the old one covers it already.
    Neither may change a state that it is given.
    """
    states: list[State | None] = [None] * len(graph.blocks)
    states[0] = initial
    is_stale = [state is not None for state in states]
    while any(is_stale):
        # In reverse postorder, only a loop needs another sweep.
        for node, successors in enumerate(graph.successors):
            state = states[node]
            if state is None or not is_stale[node]:
                continue
            is_stale[node] = False
            after = transfer(node, state)
            for successor in successors:
                old = states[successor]
                joined = after if old is None else join(old, after)
                if joined is not None:
                    states[successor] = joined
                    is_stale[successor] = True
