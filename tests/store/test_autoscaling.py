"""The number of workers that each autoscaled pool is asked for."""

import pytest

from store import jobs, stats
from tests.support.records import announce, claim, submit, upload_dataset

CPU = {"max_workers": 3, "slots": {"cpu": 1, "light": 2}}
SMALL = {"max_workers": 2, "slots": {"cuda": 1, "host": 1, "light": 2}}
LARGE = {"max_workers": 5, "slots": {"cuda": 4, "host": 4, "light": 2}}
ON_SQLITE = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def wanted(store):
    return list(stats.gather(store).wanted_workers.values())


@ON_SQLITE
@pytest.mark.parametrize(
    ("ready", "workers"),
    [
        ([], [0, 0, 0]),
        ([{}], [0, 1, 0]),
        ([{}] * 7, [0, 2, 2]),
        ([{"device": "cpu"}] * 5, [3, 0, 0]),
        ([{"devices": 3}] * 4, [0, 0, 4]),  # Their 12 GPUs don't fit on three workers of four.
        ([{"devices": 2, "nodes": 3}] * 2, [0, 0, 3]),
        ([{"devices": 8}, {"devices": 2, "nodes": 6}], [0, 0, 0]),  # No pool could ever run these.
        ([{"action": "convert"}] * 2, [2, 0, 0]),
        ([{"action": "convert"}, {}], [0, 1, 0]),
    ],
)
def test_ready_jobs_get_the_smallest_workers_that_fit(open_store, project, dataset, ready, workers):
    store = open_store(worker_pools={"cpu": CPU, "small": SMALL, "large": LARGE})
    for fields in ready:
        submit(store, project, dataset, **fields)
    assert wanted(store) == workers


def test_busy_workers_stay_and_a_gang_gets_its_workers_beside_an_idle_one(open_store, project, dataset):
    store = open_store(worker_pools={"large": LARGE})
    for name in ("large/1", "large/2"):
        announce(store, name, **LARGE["slots"])
    assert wanted(store) == [0]
    submit(store, project, dataset, devices=4)
    running = claim(store, "cuda", free=4, worker="large/1")
    assert wanted(store) == [1]
    submit(store, project, dataset, nodes=5)
    assert wanted(store) == [5]
    running.succeed({})
    assert wanted(store) == [5]


@ON_SQLITE
def test_workers_outside_the_pools_fill_first(open_store, project, dataset):
    store = open_store(worker_pools={"small": SMALL})
    announce(store, "fixed", cuda=2, light=1)
    for expected in (0, 0, 1):
        submit(store, project, dataset)
        assert wanted(store) == [expected]


@ON_SQLITE
def test_checks_start_one_gpu_worker_and_only_if_there_is_no_other(open_store, project):
    store = open_store(worker_pools={"small": SMALL})
    for _ in range(5):
        upload_dataset(store, project)
    assert wanted(store) == [1]
    assert wanted(open_store(worker_pools={"small": SMALL, "cpu": CPU})) == [0, 3]
    announce(store, "fixed", cpu=1, light=1)
    assert wanted(store) == [0]


@ON_SQLITE
def test_jobs_beyond_a_projects_limit_start_no_worker(open_store, project, dataset):
    store = open_store(worker_pools={"cpu": CPU}, max_running_jobs=2)
    submit(store, project, dataset, devices=8, priority=1)  # It can't run, so it takes neither of the two places.
    for _ in range(4):
        submit(store, project, dataset)
    assert wanted(store) == [2]
    announce(store, "cpu/1", **CPU["slots"])
    assert claim(store, worker="cpu/1")
    assert wanted(store) == [2]


@ON_SQLITE
def test_a_job_that_may_run_anywhere_waits_for_a_gpu_pool_that_is_at_zero(open_store, project, dataset):
    store = open_store(worker_pools={"small": SMALL})
    announce(store, cpu=2)
    fits, too_large = (submit(store, project, dataset, devices=devices) for devices in (1, 2))
    assert claim(store, free=2).job.id == too_large
    assert claim(store, free=2) is None
    assert "autoscaler" in jobs.get(store, project, fits).waiting_reason
