"""What a process for each object costs, and how the batches would fill a cluster."""

import heapq
import json
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result
from benchmarks.regeneration import OP, plain_flydsl
from krepro.common.responses import Failed
from krepro.model.filters import Filters
from krepro.model.workspace import Workspace
from krepro.regen.batching import batches_of, costs_of
from krepro.regen.plan import Goal, Plan, plan
from krepro.toolchain.client import Task, Worker

CORES = 64
TURNS = 9
SAMPLED_IN_A_FOLDER = 3
COPIES = 5  # of the catalog, which is about the size of upstream's


def _whole_plan(filters: Filters) -> Plan:
    return plan(Workspace(CHECKOUT), Goal(filters, is_all_fresh=True))


def _times(tasks: list[Task], scratch: Path, *, is_observed: bool = True) -> list[float]:
    """The seconds from one answer to the next. The first includes the worker's start."""
    times, last = [], time.perf_counter()
    worker = Worker(CHECKOUT, scratch, is_observed=is_observed)
    for task, answer in worker.compile(tasks):
        if isinstance(answer, Failed):
            raise SystemExit(f"{task.label}: {answer.cause}")
        times.append(time.perf_counter() - last)
        last += times[-1]
    return times


def per_object(scratch: Path) -> Iterator[Result]:
    """A worker's forks, against plain FlyDSL in one process. Neither's first object counts."""
    tasks = _whole_plan(Filters((OP,), ("gfx942",))).tasks[::3]
    python, specs = tasks[0].setup.toolchain.python, [task.row.values for task in tasks]
    ours = theirs = 0.0
    for _ in range(2):
        ours += sum(_times(tasks, scratch)[1:])
        theirs += sum(json.loads(plain_flydsl(python, "gfx942", specs))[1:])
    count = 2 * (len(specs) - 1)
    detail = f"{ours / count:.3f} s against {theirs / count:.3f} s"
    yield Result("cost of an object / FlyDSL's warm loop", ours / theirs, 1.15, detail)


def observation(scratch: Path) -> Iterator[Result]:
    """The same objects with and without the observer, in turns. Each one's best time counts."""
    for op, target in ((OP, "gfx942"), ("conv_fwd", "gfx950")):
        tasks = _whole_plan(Filters((op,), (target,))).tasks[::6]
        times: dict[bool, list[list[float]]] = {True: [], False: []}
        for _ in range(TURNS):
            for is_observed, turns in times.items():
                turns.append(_times(tasks, scratch, is_observed=is_observed)[1:])
        observed, plain = (
            statistics.mean(map(min, zip(*turns, strict=True))) for turns in times.values()
        )
        detail = f"{observed:.3f} s against {plain:.3f} s"
        yield Result(f"an observed {op} object / an unobserved one", observed / plain, 1.1, detail)


def cluster(scratch: Path) -> Iterator[Result]:
    """A simulation of 64 cores. Each folder's seconds for a byte are measured on a few objects."""
    whole = _whole_plan(Filters())
    sizes = {
        task: each.state.lock.objects[task.name].size
        for each in whole.folders
        if each.state.lock
        for task in each.tasks
    }
    samples = [
        each.tasks[:: len(each.tasks) // SAMPLED_IN_A_FOLDER][:SAMPLED_IN_A_FOLDER]
        for each in whole.folders
    ]
    seconds, job_start = {}, 0.0
    for producer in {sample[0].setup.recipe.producer for sample in samples}:
        asked = [r for sample in samples for r in sample if r.setup.recipe.producer == producer]
        turns = [_times([asked[0], *asked], scratch) for _ in range(3)]
        first, *times = map(min, zip(*turns, strict=True))
        seconds |= dict(zip(asked, times, strict=True))
        job_start = max(job_start, first - times[0])
    rates = {
        sample[0].folder: sum(seconds[r] for r in sample) / sum(sizes[r] for r in sample)
        for sample in samples
    }
    for copies in (1, COPIES):
        batches = batches_of(Plan(whole.folders * copies), costs_of(whole), CORES)
        free_at = [0.0] * CORES
        for batch in batches:
            work = sum(sizes[task] * rates[task.folder] for task in batch)
            heapq.heapreplace(free_at, free_at[0] + job_start + work)
        detail = (
            f"{len(batches)} jobs, each starting in {job_start:.1f} s; {max(free_at):.0f} s in all"
        )
        busy = sum(free_at) / (CORES * max(free_at))
        yield Result(
            f"busy share of {CORES} cores, {len(sizes) * copies:,} objects", busy, 0.8, detail, True
        )
