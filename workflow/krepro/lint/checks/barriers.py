"""Find each barrier that is meant to make LDS stores visible, but comes before their wait.

A barrier does not wait for memory. But lint knows no addresses, and pipelined code rightly leaves a
store to one buffer pending while it reads another. So a barrier is reported only if all of this holds:

- A store is pending there, and a read follows before the next barrier.
- No store or copy has finished since the previous barrier, so this one makes nothing else visible.
- The pending stores are not meant for the next barrier, which would have no new store before it and a
  read after it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.opcodes import Trait
from krepro.isa.waits import Queue, WaitRules
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Place, Violation, ViolationKind

_RELEVANT = (
    Trait.LDS
    | Trait.FLAT_ENCODING
    | Trait.WAIT
    | Trait.WAITS_FOR_COPIES
    | Trait.SIGNALS_BARRIER
    | Trait.WAITS_AT_BARRIER
)


class _State(NamedTuple):
    """What may have happened to LDS on the paths to one place."""

    pending: int = 0  # has bit N if a store with N younger LDS operations may be outstanding
    last_store: Place | None = None
    signalled: frozenset[Place] = frozenset()  # the last barrier that each path has signalled
    passed: frozenset[Place] = frozenset()  # those of them that the path has also waited for
    has_issued_store: bool = False  # since that barrier
    has_finished_store: bool = False  # or a copy into LDS, since that barrier


def check(graph: Graph, rules: WaitRules) -> Iterator[Violation]:
    """Yield a violation for each barrier that lacks the wait for the LDS stores before it."""
    if not (graph.with_trait(Trait.SIGNALS_BARRIER) and graph.with_trait(Trait.WRITES_LDS)):
        return
    flow = _BarrierFlow(graph, rules)
    dataflow.solve(graph, _State(), flow.transfer, _join)

    before_reads = {barrier: flow.before_barrier[barrier] for barrier in flow.read_after}
    left_to_next_barrier: set[Place] = set()
    for barrier, state in before_reads.items():
        if not state.has_issued_store:
            left_to_next_barrier |= state.signalled - {barrier}
    for barrier, state in before_reads.items():
        if state.pending and not state.has_finished_store and barrier not in left_to_next_barrier:
            yield _describe(barrier, state.last_store, flow.read_after[barrier], rules)


def _join(old: _State, new: _State) -> _State | None:
    """Return what may hold after either state, or None if that is the old state."""
    joined = _State(
        old.pending | new.pending,
        new.last_store if new.pending and not old.pending else old.last_store,
        old.signalled | new.signalled,
        old.passed | new.passed,
        old.has_issued_store or new.has_issued_store,
        old.has_finished_store or new.has_finished_store,
    )
    return None if joined == old else joined


class _BarrierFlow:
    """The transfer function of the data flow, which also collects the facts about each barrier."""

    def __init__(self, graph: Graph, rules: WaitRules) -> None:
        self.before_barrier: dict[Place, _State] = {}
        self.read_after: dict[Place, Place] = {}  # a barrier's first read of LDS
        self._graph = graph
        self._depth = rules.depths[Queue.LDS]
        self._has_copies = bool(graph.with_trait(Trait.COPIES_TO_LDS))

    def transfer(self, node: int, state: _State) -> _State:
        """Return the state after a node, given the one before it."""
        block = self._graph.blocks[node]
        for index, instruction in enumerate(block.instructions):
            traits = instruction.traits
            if not traits & _RELEVANT:
                continue
            if counting := instruction.counting:
                if state.pending and Queue.LDS in counting.queues:
                    state = _after_wait(state._replace(pending=state.pending << 1), self._depth)
                for queue, count in counting.waits:
                    if queue is Queue.LDS:
                        state = _after_wait(state, count)
                    elif queue is Queue.VECTOR_LOADS and self._has_copies:
                        state = state._replace(has_finished_store=True)
            if traits & Trait.WRITES_LDS:
                state = state._replace(
                    pending=state.pending | 1, last_store=block.place(index), has_issued_store=True
                )
            elif traits & Trait.READS_LDS:
                for barrier in state.passed - self.read_after.keys():
                    self.read_after[barrier] = block.place(index)
            elif traits & Trait.WAITS_FOR_COPIES:
                state = state._replace(has_finished_store=True)
            elif traits & Trait.SIGNALS_BARRIER:
                state = self._signal(block.place(index), state)
            if traits & Trait.WAITS_AT_BARRIER:
                state = state._replace(passed=state.signalled)
        return state

    def _signal(self, barrier: Place, state: _State) -> _State:
        """Record the state before a barrier, and return the state after its signal."""
        known = self.before_barrier.get(barrier, state)
        self.before_barrier[barrier] = _join(known, state) or known
        return _State(state.pending, state.last_store, signalled=frozenset({barrier}))


def _after_wait(state: _State, count: int) -> _State:
    """Return the state once at most `count` LDS operations are outstanding."""
    if not state.pending >> count:
        return state
    return state._replace(pending=state.pending % (1 << count), has_finished_store=True)


def _describe(barrier: Place, store: Place | None, read: Place, rules: WaitRules) -> Violation:
    """Return the violation for a barrier at which a store is pending."""
    (wait,) = rules.format_wait({Queue.LDS: 0})
    message = (
        f"{barrier} does not wait for {store}, "
        f"which is a race if {read} in another wave reads that data"
    )
    repair = f"insert `{wait}` before {barrier.address:#x}, or a release fence in compiled code"
    return Violation(ViolationKind.WAIT, "barrier-before-wait", message, repair, barrier, store)
