"""Cut the objects to compile into Snakemake jobs.

A job for each object would spend more time in Snakemake and in importing the compiler than in
compiling. A job for each folder would leave cores idle. So the batches start large and shrink: each
takes a share of what is left, and the small ones at the end fill the gaps.
"""

import os
import queue
import threading
from collections.abc import Iterator, Sequence

from krepro.common import Json
from krepro.operations.regenerate.plan import Plan
from krepro.toolchain.client import Request, Worker

# Costs are in bytes of code object, which compile time follows closely enough.
_TYPICAL_COST = 8_000
_SMALLEST_BATCH = 16 * _TYPICAL_COST
_SHARE_OF_A_CORE = 0.75


def cut(costs: Sequence[float], cores: int) -> list[range]:
    """Consecutive ranges of `costs`, in the order in which they should start."""
    remaining = total = sum(costs)
    if cores == 1:
        return [range(len(costs))] if costs else []
    smallest = min(_SMALLEST_BATCH, max(total / cores, 2 * _TYPICAL_COST))
    batches, start, filled = [], 0, 0.0
    for position, cost in enumerate(costs, start=1):
        filled += cost
        if filled >= max(smallest, remaining * _SHARE_OF_A_CORE / cores) or position == len(costs):
            batches.append(range(start, position))
            start, remaining, filled = position, remaining - filled, 0.0
    return batches


def batches_of(plan: Plan, cores: int) -> list[list[Request]]:
    """Dear folders come first, so that a long compile never starts last."""
    costed = []
    for each in plan.folders:
        recorded = each.state.record.objects if each.state.record else {}
        mean = sum(built.size for built in recorded.values()) / len(recorded) if recorded else None
        costed.append(
            [
                (recorded[r.name].size if r.name in recorded else mean or _TYPICAL_COST, r)
                for r in each.requests
            ]
        )
    costed.sort(key=lambda folder: -sum(cost for cost, _ in folder) / max(len(folder), 1))
    flat = [item for folder in costed for item in folder]
    return [[flat[n][1] for n in span] for span in cut([cost for cost, _ in flat], cores)]


def run_in_parallel(
    worker: Worker, action: str, requests: Sequence[Request]
) -> Iterator[tuple[Request, Json]]:
    """Use every local core, for the commands that run without Snakemake."""
    cores = len(os.sched_getaffinity(0))
    batches = iter(cut([_TYPICAL_COST] * len(requests), cores))
    answers: queue.SimpleQueue[tuple[Request, Json] | Exception | None] = queue.SimpleQueue()

    def serve() -> None:
        try:
            for span in batches:
                for answer in worker.run(action, requests[span.start : span.stop]):
                    answers.put(answer)
        except Exception as error:
            answers.put(error)
        answers.put(None)

    # Daemons, so that Ctrl-C ends the command at once. The workers die with it.
    for _ in range(cores):
        threading.Thread(target=serve, daemon=True).start()
    for _ in range(cores):
        for answer in iter(answers.get, None):
            if isinstance(answer, Exception):
                raise answer
            yield answer
