"""Share tasks out among cores.

A process for each object would spend more time in starting and in importing the compiler than in
compiling. One for each folder would leave cores idle. So the batches start large and shrink: each
takes a share of what is left, and the small ones at the end fill the gaps.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from krepro.toolchain.client import Task

# Costs are in bytes of code object, which compile time follows closely enough.
TYPICAL_COST = 8_000
_SMALLEST_BATCH = 16 * TYPICAL_COST
_SHARE_OF_A_CORE = 0.75

Result = TypeVar("Result")


def cut(tasks: Sequence[Task], costs: Sequence[float], cores: int) -> list[list[Task]]:
    """Batches of neighbouring tasks, in the order in which they should start."""
    if cores == 1:
        return [list(tasks)] if tasks else []
    remaining = sum(costs)
    smallest = min(_SMALLEST_BATCH, max(remaining / cores, 2 * TYPICAL_COST))
    batches = []
    batch = []
    filled = 0.0
    for task, cost in zip(tasks, costs, strict=True):
        batch.append(task)
        filled += cost
        if filled >= max(smallest, remaining * _SHARE_OF_A_CORE / cores):
            batches.append(batch)
            remaining -= filled
            batch = []
            filled = 0.0
    if batch:
        batches.append(batch)
    return batches


def in_parallel(
    work: Callable[[Sequence[Task]], Iterable[Result]], tasks: Sequence[Task], jobs: int | None
) -> Iterator[Result]:
    """Run `jobs` batches at a time on this machine, or else one for each core."""
    cores = jobs or len(os.sched_getaffinity(0))
    batches = cut(tasks, [TYPICAL_COST] * len(tasks), cores)
    waiting = iter(batches)
    results: queue.SimpleQueue[Result | Exception | None] = queue.SimpleQueue()

    def serve() -> None:
        try:
            for batch in waiting:
                for result in work(batch):
                    results.put(result)
        except Exception as error:
            results.put(error)
        results.put(None)

    running = min(cores, len(batches))
    for _ in range(running):
        # A daemon, so that Ctrl-C ends the command at once. The workers die with it.
        threading.Thread(target=serve, daemon=True).start()
    while running:
        result = results.get()
        if result is None:
            running -= 1
        elif isinstance(result, Exception):
            raise result
        else:
            yield result


@contextlib.contextmanager
def meanwhile(*works: Callable[[], object]) -> Iterator[None]:
    """Run each in a thread, and wait for them at the end of the block, unless that fails."""
    errors = []

    def attempt(work: Callable[[], object]) -> None:
        try:
            work()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=attempt, args=[work], daemon=True) for work in works]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
