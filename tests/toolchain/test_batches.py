import threading

import pytest

from krepro.toolchain.batches import TYPICAL_COST, run_in_parallel, split_into_batches

TASKS = list(range(500))


def test_batches_keep_the_order_and_shrink():
    batches = split_into_batches(TASKS, [TYPICAL_COST] * len(TASKS), cores=4)
    sizes = list(map(len, batches))
    assert [task for batch in batches for task in batch] == TASKS
    assert sizes == sorted(sizes, reverse=True) and sizes[0] > 4 * sizes[-2]


def batch_sizes(count, cores):
    return [
        len(batch) for batch in split_into_batches(TASKS[:count], [TYPICAL_COST] * count, cores)
    ]


def test_a_small_amount_of_work_is_split_into_one_batch_for_each_core():
    assert batch_sizes(90, cores=2) == [45, 45]
    assert batch_sizes(3, cores=64) == [2, 1]
    sizes = batch_sizes(500, cores=64)
    assert (len(sizes), sum(sizes), max(sizes)) == (64, 500, 8)


@pytest.mark.parametrize("jobs", [1, 3])
def test_as_many_batches_run_at_once_as_there_are_jobs(jobs):
    threads = set()
    all_have_started = threading.Barrier(jobs, timeout=60)

    def work(batch):
        if threading.current_thread() not in threads:
            threads.add(threading.current_thread())
            all_have_started.wait()
        return batch

    assert sorted(run_in_parallel(work, TASKS, jobs)) == TASKS
    assert len(threads) == jobs


def test_an_error_in_a_batch_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(run_in_parallel(lambda batch: [1 / task for task in batch], TASKS, 2))
