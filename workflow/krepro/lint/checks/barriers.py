"""Find each workgroup barrier that is meant to publish LDS stores, but comes before their wait.

A barrier does not wait for memory. But lint knows no addresses, and pipelined code rightly leaves a
store to one buffer pending while it reads another. So a barrier is reported only if all of this holds:

1. On some path, a store is pending at the barrier, and the wave has waited for no store or copy since
   the previous barrier. So the barrier publishes nothing on that path.
2. A read of LDS can follow before the next barrier.
3. The store is not left for the next barrier to publish. It is taken to be, if no store lies between
   the two barriers and a read follows the second.
"""

from collections.abc import Iterator
from typing import NamedTuple

from krepro.isa.instruction import Instruction
from krepro.isa.opcodes import Trait
from krepro.isa.waits import Queue, WaitRules
from krepro.lint.flow import dataflow
from krepro.lint.flow.block import Graph
from krepro.lint.violation import Place, Violation, ViolationKind

_RELEVANT = (
    Trait.LDS
    | Trait.FLAT_ENCODING  # FLAT also counts on the LDS counter.
    | Trait.COPIES_TO_LDS
    | Trait.WAIT
    | Trait.WAITS_FOR_COPIES
    | Trait.SIGNALS_BARRIER
)


class _Site(NamedTuple):
    """An instruction, by its position in a node's block."""

    node: int
    position: int
    instruction: Instruction


class _State(NamedTuple):
    """The LDS stores on the paths to one place. Each field holds for at least one of those paths."""

    pending: int = 0  # has bit N if a store with N younger LDS operations is outstanding
    last_store: Place | None = None
    has_not_waited: bool = True  # for any store or copy, since the previous barrier
    has_only_unwaited_stores: bool = False  # the same, on a path that has a store to wait for
    has_copied: bool = False


def check(graph: Graph, rules: WaitRules) -> Iterator[Violation]:
    """Yield a violation for each barrier that lacks the wait for the LDS stores before it."""
    if not (graph.with_trait(Trait.SIGNALS_BARRIER) and graph.with_trait(Trait.WRITES_LDS)):
        return
    for barrier, store in _find_barriers_that_publish_nothing(graph, rules).items():
        read = _read_after(graph, barrier)
        if read and not _leaves_stores_to_next_barrier(graph, barrier):
            yield _describe(_place_of(graph, barrier), store, _place_of(graph, read), rules)


# Condition 1: a forward data flow


def _find_barriers_that_publish_nothing(graph: Graph, rules: WaitRules) -> dict[_Site, Place]:
    """Return each barrier at which a path has only stores that it has not waited for, and the last one."""
    found = {}

    def transfer(node: int, state: _State) -> _State:
        block = graph.blocks[node]
        for position, instruction in enumerate(block.instructions):
            traits = instruction.traits
            if not traits & _RELEVANT:
                continue
            state = _after_counting(state, instruction, rules)
            if traits & Trait.WRITES_LDS:
                state = _after_store(state, block.place(position))
            elif traits & Trait.COPIES_TO_LDS:
                state = state._replace(has_copied=True)
            elif traits & Trait.SIGNALS_BARRIER:
                if state.pending and state.has_only_unwaited_stores and state.last_store:
                    found[_Site(node, position, instruction)] = state.last_store
                is_pending = bool(state.pending)
                state = state._replace(has_not_waited=True, has_only_unwaited_stores=is_pending)
        return state

    dataflow.solve(graph, _State(), transfer, _join)
    return found


def _after_counting(state: _State, instruction: Instruction, rules: WaitRules) -> _State:
    """Return the state after an instruction has added to the counters, or has waited for them."""
    pending = state.pending
    has_waited = state.has_copied and bool(instruction.traits & Trait.WAITS_FOR_COPIES)
    if counting := instruction.counting:
        if Queue.LDS in counting.queues:
            # A full counter also ends the oldest store, but that shows no intent to publish it.
            pending = (pending << 1) % (1 << rules.depths[Queue.LDS])
        for queue, count in counting.waits:
            if queue is Queue.LDS and pending >> count:
                pending, has_waited = pending % (1 << count), True
            elif queue is Queue.VECTOR_LOADS and state.has_copied:
                has_waited = True
    if has_waited:
        return state._replace(pending=pending, has_not_waited=False, has_only_unwaited_stores=False)
    return state if pending == state.pending else state._replace(pending=pending)


def _after_store(state: _State, store: Place) -> _State:
    return state._replace(
        pending=state.pending | 1, last_store=store, has_only_unwaited_stores=state.has_not_waited
    )


def _join(old: _State, new: _State) -> _State | None:
    """Return the state for the paths of both, or None if that is the old state."""
    joined = _State(
        old.pending | new.pending,
        new.last_store if new.pending and not old.pending else old.last_store,
        old.has_not_waited or new.has_not_waited,
        old.has_only_unwaited_stores or new.has_only_unwaited_stores,
        old.has_copied or new.has_copied,
    )
    return None if joined == old else joined


# Conditions 2 and 3: searches from the few barriers that meet the first


def _read_after(graph: Graph, barrier: _Site) -> _Site | None:
    """Return a read of LDS that can run between a barrier and the next."""
    if barrier.instruction.traits & Trait.WAITS_AT_BARRIER:
        starts = [barrier]
    else:  # A read between a signal and its wait is not meant to see the other waves' stores.
        starts = list(_up_to_next_barrier(graph, barrier, Trait.WAITS_AT_BARRIER))
    for start in starts:
        for read in _up_to_next_barrier(graph, start, Trait.READS_LDS):
            return read
    return None


def _leaves_stores_to_next_barrier(graph: Graph, barrier: _Site) -> bool:
    """Return whether no store lies between a barrier and the next, and a read follows that one."""
    if any(_up_to_next_barrier(graph, barrier, Trait.WRITES_LDS)):
        return False
    following = _up_to_next_barrier(graph, barrier, Trait.SIGNALS_BARRIER)
    return any(one != barrier and _read_after(graph, one) for one in following)


def _up_to_next_barrier(graph: Graph, start: _Site, trait: int) -> Iterator[_Site]:
    """Yield the instructions with a trait on each path from `start`, up to and with the next signal."""
    to_visit = [(start.node, start.position + 1)]
    seen = set()
    while to_visit:
        node, first = to_visit.pop()
        instructions = graph.blocks[node].instructions
        for position in range(first, len(instructions)):
            instruction = instructions[position]
            if instruction.traits & trait:
                yield _Site(node, position, instruction)
            if instruction.traits & Trait.SIGNALS_BARRIER:
                break
        else:
            to_visit += [(later, 0) for later in graph.successors[node] if later not in seen]
            seen.update(graph.successors[node])


def _place_of(graph: Graph, site: _Site) -> Place:
    return graph.blocks[site.node].place(site.position)


def _describe(barrier: Place, store: Place, read: Place, rules: WaitRules) -> Violation:
    """Return the violation for a barrier at which a store is pending."""
    (wait,) = rules.format_wait({Queue.LDS: 0})
    message = (
        f"{barrier} does not wait for {store}, "
        f"which is a race if {read} in another wave reads that data"
    )
    repair = f"insert `{wait}` before {barrier.address:#x}"
    return Violation(ViolationKind.WAIT, "barrier-before-wait", message, repair, barrier, store)
