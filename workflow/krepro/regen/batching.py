"""Estimate how long a plan's compiles take, and split them into batches."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Mapping

from krepro.regen.plan import Plan
from krepro.toolchain.batches import (
    TYPICAL_COST,
    estimate_compile_cost,
    is_split_evenly,
    split_into_batches,
)
from krepro.toolchain.client import Task

# What a batch pays once for each compiler that it starts, and once for each folder's source.
_COMPILER_COST = 3 * TYPICAL_COST
_IMPORT_COST = TYPICAL_COST / 2


def costs_of(plan: Plan) -> dict[str, float]:
    """Return the estimated cost of each task, by its label.

    The estimate comes from the object's recorded size. A new object gets the mean of its folder.
    """
    costs: dict[str, float] = {}
    for folder_plan in plan.folders:
        lock = folder_plan.state.lock
        recorded = lock.objects if lock else {}
        known_costs = {name: estimate_compile_cost(built.size) for name, built in recorded.items()}
        default = _mean(list(known_costs.values())) if known_costs else TYPICAL_COST
        for task in folder_plan.tasks:
            costs[task.label] = known_costs.get(task.name, default)
    return costs


def batches_of(
    plan: Plan, costs: Mapping[str, float], cores: int, *, reuses_workers: bool = False
) -> list[list[Task]]:
    """Split a plan's tasks into batches, in the order in which the batches should start.

    Folders of large objects come first, so that a long compile never starts last. With
    `reuses_workers` the batches are for threads that keep their workers, and otherwise for a job each.
    """

    def mean_cost(tasks: list[Task]) -> float:
        return _mean([costs[task.label] for task in tasks])

    tasks_by_folder = [folder_plan.tasks for folder_plan in plan.folders if folder_plan.tasks]
    ordered = []
    for tasks in sorted(tasks_by_folder, key=mean_cost, reverse=True):
        ordered += tasks
    ordered_costs = [costs[task.label] for task in ordered]
    batches = split_into_batches(ordered, ordered_costs, cores, reuses_workers=reuses_workers)
    if len(batches) > 1 and not reuses_workers and is_split_evenly(sum(ordered_costs), cores):
        return _deal(ordered, costs, len(batches))
    return batches


def _deal(tasks: list[Task], costs: Mapping[str, float], count: int) -> list[list[Task]]:
    """Deal tasks to `count` batches, the largest first, each to the batch that would end it soonest.

    With one batch for each core, no later batch can make up for a wrong estimate. The estimates of a
    folder tend to be wrong together, and a batch that mixes a few folders evens some of that out.
    """
    batches: list[list[Task]] = [[] for _ in range(count)]
    loads = [0.0] * count
    paid_for: list[set[Hashable]] = [set() for _ in range(count)]
    # For each compiler and folder, the batches that have paid for it, as a heap by their loads.
    holders: defaultdict[Hashable, list[tuple[float, int]]] = defaultdict(list)
    all_batches = [(0.0, number) for number in range(count)]
    for task in sorted(tasks, key=lambda task: costs[task.label], reverse=True):
        fixed_costs = {task.server_key: _COMPILER_COST, task.folder: _IMPORT_COST}
        offers = []
        for heap in filter(None, [all_batches, *(holders[key] for key in fixed_costs)]):
            number = _find_least_loaded(heap, loads)
            unpaid = sum(cost for key, cost in fixed_costs.items() if key not in paid_for[number])
            offers.append((loads[number] + unpaid + costs[task.label], number))
        load, number = min(offers)
        loads[number] = load
        batches[number].append(task)
        for key in fixed_costs.keys() - paid_for[number]:
            paid_for[number].add(key)
            heapq.heappush(holders[key], (load, number))
    return [batch for batch in batches if batch]


def _find_least_loaded(heap: list[tuple[float, int]], loads: list[float]) -> int:
    """Return the number of a heap's least loaded batch. The heap's own loads may be out of date."""
    while heap[0][0] != loads[number := heap[0][1]]:
        heapq.heapreplace(heap, (loads[number], number))
    return number


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)
