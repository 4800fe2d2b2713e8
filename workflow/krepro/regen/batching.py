"""Estimate how long a plan's compiles take, and split them into batches."""

from collections.abc import Mapping

from krepro.regen.plan import Plan
from krepro.toolchain.batches import TYPICAL_COST, estimate_compile_cost, split_into_batches
from krepro.toolchain.client import Task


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


def batches_of(plan: Plan, costs: Mapping[str, float], cores: int) -> list[list[Task]]:
    """Split a plan's tasks into batches, in the order in which the batches should start.

    Folders of large objects come first, so that a long compile never starts last.
    """

    def mean_cost(tasks: list[Task]) -> float:
        return _mean([costs[task.label] for task in tasks])

    tasks_by_folder = [folder_plan.tasks for folder_plan in plan.folders if folder_plan.tasks]
    ordered = []
    for tasks in sorted(tasks_by_folder, key=mean_cost, reverse=True):
        ordered += tasks
    return split_into_batches(ordered, [costs[task.label] for task in ordered], cores)


def _mean(values: list[float]) -> float:
    return sum(values) / len(values)
