"""Share tasks out among cores.

A process for each object would spend more time in starting and in importing the compiler than in
compiling. One for each folder would leave cores idle. So the batches start large and shrink: each
takes a share of what is left, and the small ones at the end fill the gaps. Little work is cut
evenly instead, into one batch for each core.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from krepro.toolchain.client import Task

# Costs are in bytes of code, which compile time follows closely enough.
TYPICAL_COST = 5_000
_BYTES_OF_NO_CODE = 3_000  # that every object has, for its headers and metadata
_SMALLEST_BATCH = 16 * TYPICAL_COST
_SHARE_OF_A_CORE = 0.75
_WORTH_A_SECOND_START = 4 * _SMALLEST_BATCH  # for one core

Result = TypeVar("Result")


def cost_of(size: int) -> float:
    """Of compiling an object that has so many bytes."""
    return max(size - _BYTES_OF_NO_CODE, TYPICAL_COST / 5)


def cut(tasks: Sequence[Task], costs: Sequence[float], cores: int) -> list[list[Task]]:
    """Batches of neighbouring tasks, in the order in which they should start."""
    remaining = sum(costs)
    is_one_for_each_core = cores == 1 or remaining / cores < _WORTH_A_SECOND_START
    batches: list[list[Task]] = []
    filled = wanted = 0.0
    for task, cost in zip(tasks, costs, strict=True):
        has_a_free_core = len(batches) < cores
        is_full = filled + cost / 2 > wanted and (has_a_free_core or not is_one_for_each_core)
        if is_full or not batches:
            remaining -= filled
            if is_one_for_each_core:
                wanted = max(remaining / (cores - len(batches)), 2 * TYPICAL_COST)
            else:
                wanted = max(remaining * _SHARE_OF_A_CORE / cores, _SMALLEST_BATCH)
            batches.append([])
            filled = 0.0
        batches[-1].append(task)
        filled += cost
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
