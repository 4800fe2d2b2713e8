"""What a process for each object costs, and how the batches would fill a cluster."""

import heapq
import json
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.measure import CHECKOUT, Result
from benchmarks.regeneration import OP, plain_flydsl
from krepro.common.responses import Failed
from krepro.model.filters import Filters
from krepro.model.folder import Folder
from krepro.model.workspace import Workspace
from krepro.regen.batching import batches_of, costs_of
from krepro.regen.plan import Goal, Plan, plan
from krepro.toolchain.client import Task, Worker

CORES = 64
TURNS = 9
COPIES = 5  # of the catalog, which is about the size of upstream's


def _whole_plan(filters: Filters) -> Plan:
    return plan(Workspace(CHECKOUT), Goal(filters, is_all_fresh=True))


def _times(worker: Worker, tasks: list[Task]) -> list[float]:
    """The seconds from one answer to the next. The first includes the worker's start."""
    times, last = [], time.perf_counter()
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
        ours += sum(_times(Worker(CHECKOUT, scratch), tasks)[1:])
        theirs += sum(json.loads(plain_flydsl(python, "gfx942", specs))[1:])
    count = 2 * (len(specs) - 1)
    detail = f"{ours / count:.3f} s against {theirs / count:.3f} s"
    yield Result("cost of an object / FlyDSL's warm loop", ours / theirs, 1.2, detail)


def observation(scratch: Path) -> Iterator[Result]:
    """The same objects with and without the observer, in turns. Each one's best time counts."""
    for op, target in ((OP, "gfx942"), ("conv_fwd", "gfx950")):
        tasks = _whole_plan(Filters((op,), (target,))).tasks[::6]
        times: dict[bool, list[list[float]]] = {True: [], False: []}
        for _ in range(TURNS):
            for is_observed, turns in times.items():
                worker = Worker(CHECKOUT, scratch, is_observed=is_observed)
                turns.append(_times(worker, tasks)[1:])
        observed, plain = (
            statistics.mean(map(min, zip(*turns, strict=True))) for turns in times.values()
        )
        detail = f"{observed:.3f} s against {plain:.3f} s"
        yield Result(f"an observed {op} object / an unobserved one", observed / plain, 1.1, detail)


def cluster(scratch: Path) -> Iterator[Result]:
    """A simulation of 64 cores that run the real batches, with each object's real compile time."""
    whole = _whole_plan(Filters())
    times = _measure_catalog(whole, scratch)
    for copies in (1, COPIES):
        yield _simulate(Plan(whole.folders * copies), times)


@dataclass
class _CatalogTimes:
    """The seconds that each compile takes, and those that a job pays only once."""

    objects: dict[Task, float] = field(default_factory=dict)
    imports: dict[Folder, float] = field(default_factory=dict)
    starts: dict[str, float] = field(default_factory=dict)  # of a worker, by producer


def _measure_catalog(whole: Plan, scratch: Path) -> _CatalogTimes:
    """Compile every object. The first of a worker and of a folder is repeated, to tell their starts."""
    measured = _CatalogTimes()
    for each in whole.folders:
        first = each.tasks[0]
        with Worker(CHECKOUT, scratch).reuse_processes() as worker:
            (with_start,) = _times(worker, [first])
            with_import, *times = _times(worker, [first, *each.tasks])
        measured.objects.update(zip(each.tasks, times, strict=True))
        measured.imports[each.folder] = max(with_import - times[0], 0)
        producer, start = first.setup.recipe.producer, with_start - with_import
        measured.starts[producer] = min(start, measured.starts.get(producer, start))
    return measured


def _simulate(work: Plan, times: _CatalogTimes) -> Result:
    """Give each batch to the core that is free first."""
    batches = batches_of(work, costs_of(work), CORES)
    free_at = [0.0] * CORES
    for batch in batches:
        producers = {task.setup.recipe.producer for task in batch}
        job = sum(times.starts[producer] for producer in producers)
        job += sum(times.imports[folder] for folder in {task.folder for task in batch})
        job += sum(times.objects[task] for task in batch)
        heapq.heapreplace(free_at, free_at[0] + job)
    available = CORES * max(free_at)
    compiling = sum(times.objects[task] for task in work.tasks) / available
    detail = f"{len(batches)} jobs, {max(free_at):.1f} s in all, {compiling:.2f} in compiles alone"
    what = f"busy share of {CORES} cores, {len(work.tasks):,} objects"
    return Result(what, sum(free_at) / available, 0.85, detail, True)
