"""Tasks reach a worker through Celery. No reconciler runs here, so nothing else could start its jobs."""

import time
from contextlib import ExitStack

import pytest
from celery.signals import task_success

from store import datasets
from tests.support.pictures import zipped
from tests.support.records import upload_dataset
from tests.support.servers import Redis, until
from workers.worker import Worker

pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.fixture
def check(project, pictures):
    """Has a dataset checked, by default also waiting for the Celery task that ran the check to end."""
    archive, tasks = zipped(pictures).read_bytes(), []

    def record(result, **_):
        tasks.append(result)

    task_success.connect(record)

    def check(store, by_task=True):
        id = upload_dataset(store, project, archive).id
        until(lambda: datasets.get(store, project, id).status == "ready", "the check")
        if by_task:
            until(lambda: [id] in tasks, "the task to return its job")

    yield check
    task_success.disconnect(record)


def listening(worker):
    """Once it has made the claim that it begins with, and has heard a signal."""
    began = time.monotonic()
    until(lambda: worker._consumer._heard_at > began + 0.2, "the worker to listen")


def test_an_embedded_worker_gets_a_task_for_each_job(open_store, check):
    store = open_store(cpu_slots=0, light_slots=1)
    with Worker(store) as worker:
        listening(worker)
        for _ in range(2):
            check(store)


def test_a_worker_asks_the_database_while_redis_is_away_and_takes_tasks_again_afterwards(open_store, check):
    with ExitStack() as stack:
        server = stack.enter_context(Redis())
        store = open_store(cpu_slots=0, light_slots=1, broker_url=server.url())
        listening(worker := stack.enter_context(Worker(store)))
        check(store)
        server.stop()
        check(store, by_task=False)
        server.start()
        listening(worker)
        check(store)
