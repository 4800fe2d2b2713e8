"""Split tasks into batches, and run the batches in parallel.

A process for each object would spend more time starting and importing the compiler than compiling.
A process for each folder would leave cores idle. So the batches start large and shrink: each takes a
share of the remaining work, and the small batches at the end fill the gaps. A small amount of work
is instead split evenly, into one batch for each core.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from krepro.toolchain.client import Task

# Costs are measured in bytes of machine code, which compile time follows closely enough.
TYPICAL_COST = 5_000
_OVERHEAD_BYTES = 3_000  # the headers and metadata that every object has
_MIN_BATCH_COST = 16 * TYPICAL_COST
_MIN_BATCH_COST_FOR_A_RUNNING_WORKER = 4 * TYPICAL_COST
# A shrinking batch takes this fraction of one core's share of the remaining work.
_BATCH_SHARE = 0.75
# With less work for each core than this many of the smallest batches, a second batch does not pay.
_MIN_BATCHES_FOR_SHRINKING = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


def estimate_compile_cost(size: int) -> float:
    """Estimate the cost of compiling an object from its size in bytes."""
    return max(size - _OVERHEAD_BYTES, TYPICAL_COST / 5)


def is_split_evenly(total_cost: float, cores: int, smallest: float = _MIN_BATCH_COST) -> bool:
    """Return whether work gets at most one batch for each core, and not shrinking batches."""
    return cores == 1 or total_cost / cores < _MIN_BATCHES_FOR_SHRINKING * smallest


def split_into_batches(
    tasks: Sequence[Item], costs: Sequence[float], cores: int, *, reuses_workers: bool = False
) -> list[list[Item]]:
    """Split tasks into batches of consecutive tasks, in the order in which the batches should start.

    With `reuses_workers`, a batch does not have to start a worker, so the last ones can be smaller.
    """
    remaining = sum(costs)
    smallest = _MIN_BATCH_COST_FOR_A_RUNNING_WORKER if reuses_workers else _MIN_BATCH_COST
    is_even_split = is_split_evenly(remaining, cores, smallest)
    batches: list[list[Item]] = []
    batch_cost = target_cost = 0.0
    for task, cost in zip(tasks, costs, strict=True):
        is_full = batch_cost + cost / 2 > target_cost
        may_add_batch = len(batches) < cores or not is_even_split
        if not batches or (is_full and may_add_batch):
            remaining -= batch_cost
            if is_even_split:
                target_cost = max(remaining / (cores - len(batches)), 2 * TYPICAL_COST)
            else:
                target_cost = max(remaining * _BATCH_SHARE / cores, smallest)
            batches.append([])
            batch_cost = 0.0
        batches[-1].append(task)
        batch_cost += cost
    return batches


def run_in_parallel(
    work: Callable[[Sequence[Task]], Iterable[Result]], tasks: Sequence[Task], jobs: int | None
) -> Iterator[Result]:
    """Call `work` on batches of the tasks in threads, and yield the results as they arrive.

    `jobs` batches run at a time, by default one for each core. An exception in `work` is raised
    again here.
    """
    cores = jobs or len(os.sched_getaffinity(0))
    batches = split_into_batches(tasks, [TYPICAL_COST] * len(tasks), cores)
    waiting = iter(batches)
    # A thread puts None into the queue when it ends.
    results: queue.SimpleQueue[Result | Exception | None] = queue.SimpleQueue()

    def run_batches() -> None:
        try:
            for batch in waiting:
                for result in work(batch):
                    results.put(result)
        except Exception as error:
            results.put(error)
        results.put(None)

    running = min(cores, len(batches))
    for _ in range(running):
        # The threads are daemons so that Ctrl-C ends the command at once. The workers die with it.
        threading.Thread(target=run_batches, daemon=True).start()
    while running:
        result = results.get()
        if result is None:
            running -= 1
        elif isinstance(result, Exception):
            raise result
        else:
            yield result


@contextlib.contextmanager
def run_in_background(*functions: Callable[[], object]) -> Iterator[None]:
    """Run each function in a thread during the `with` block.

    At the end of the block, this waits for the threads and raises the first of their exceptions. If
    the block itself raises, it does not wait.
    """
    errors = []

    def run(function: Callable[[], object]) -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=run, args=[function], daemon=True) for function in functions]
    for thread in threads:
        thread.start()
    yield
    for thread in threads:
        thread.join()
    if errors:
        raise errors[0]
