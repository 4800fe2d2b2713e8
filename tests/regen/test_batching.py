"""The batches hold each task once, and soften the effect of a folder's wrong estimates."""

import random
from statistics import mean
from types import SimpleNamespace

import pytest

from krepro.regen.batching import batches_of
from krepro.regen.plan import Plan
from krepro.toolchain.batches import TYPICAL_COST, split_into_batches


def plan_and_costs(folders, rows):
    """Every fifth folder has another compiler."""
    rng = random.Random(0)
    folder_plans, costs = [], {}
    for folder in range(folders):
        tasks = []
        for row in range(rows):
            label = f"{folder}/{row}"
            tasks.append(
                SimpleNamespace(label=label, folder=folder, server_key=str(folder % 5 == 0))
            )
            costs[label] = rng.uniform(0.5, 2) * TYPICAL_COST
        folder_plans.append(SimpleNamespace(tasks=tasks))
    return Plan(folder_plans), costs


@pytest.mark.parametrize("reuses_workers", [False, True])
@pytest.mark.parametrize(("rows", "cores"), [(1, 64), (50, 1), (50, 2), (50, 64)])
def test_each_task_is_in_one_batch_and_no_batch_is_empty(rows, cores, reuses_workers):
    plan, costs = plan_and_costs(20, rows)
    batches = batches_of(plan, costs, cores, reuses_workers=reuses_workers)
    assert all(batches)
    assert sorted(task.label for batch in batches for task in batch) == sorted(costs)


def test_a_folder_that_takes_twice_its_estimate_delays_the_run_less_than_in_consecutive_batches():
    plan, costs = plan_and_costs(20, 50)

    def mean_length_of_the_run(batches):
        def length(batch, slow):
            return sum(costs[task.label] * (2 if task.folder == slow else 1) for task in batch)

        return mean(max(length(batch, slow) for batch in batches) for slow in range(20))

    consecutive = split_into_batches(plan.tasks, list(costs.values()), 64)
    dealt = batches_of(plan, costs, 64)
    assert len(dealt) == len(consecutive) == 64
    assert mean_length_of_the_run(dealt) < 0.9 * mean_length_of_the_run(consecutive)


def test_few_jobs_start_two_compilers():
    batches = batches_of(*plan_and_costs(20, 50), 64)
    assert sum(len({task.server_key for task in batch}) > 1 for batch in batches) < 16
