"""Taking jobs back from workers that have gone."""

from contextlib import suppress

import psycopg
import pytest

from store import datasets, jobs, outputs, reconciler, tables
from store.reconciler import OutageDetector, Reconciler
from tests.support.records import announce, claim, expire_lease, go_back, rows, submit, upload_dataset
from tests.support.servers import until


def test_only_an_expired_lease_is_taken_back_and_only_once(store, project, dataset):
    lost, healthy = (submit(store, project, dataset) for _ in range(2))
    claim(store), claim(store)
    expire_lease(store, lost)
    reconciler.recover_expired(store)
    reconciler.recover_expired(store)
    [event] = outputs.events(store, project, lost, after=2)
    assert (event.code, event.severity, event.status) == ("worker_lost", "warning", "queued")
    assert jobs.get(store, project, healthy).status == "running"
    assert claim(store).job.attempt == 2


@pytest.mark.parametrize(("ask", "status"), [(jobs.cancel, "cancelled"), (jobs.pause, "paused")])
def test_a_request_outlives_the_worker(store, project, dataset, ask, status):
    id = submit(store, project, dataset)
    claim(store)
    ask(store, project, id)
    reconciler.retire(store, "worker")
    assert jobs.get(store, project, id).status == status


def test_retiring_a_worker_leaves_the_others_alone(store, project, dataset):
    ids = [submit(store, project, dataset) for _ in range(2)]
    for name in ("gone", "alive"):
        announce(store, name, cpu=1)
        claim(store, worker=name)
    reconciler.retire(store, "gone")
    assert [jobs.get(store, project, id).status for id in ids] == ["queued", "running"]
    assert [worker.id for worker in rows(store, tables.workers)] == ["alive"]


def test_a_check_that_keeps_losing_its_worker_makes_the_dataset_invalid(open_store, project):
    store = open_store(max_crashes=2)
    id = upload_dataset(store, project).id
    for _ in range(2):
        claim(store, "light")
        reconciler.retire(store, "worker")
    assert datasets.get(store, project, id).error["code"] == "worker_lost"
    assert datasets.findings(store, project, id)[0]["message"].startswith("Gave up after 2 attempts")


def test_after_an_outage_workers_get_one_lease_to_renew_theirs():
    leases = OutageDetector(seconds=10)
    looks = [*range(1000, 1012), *range(1100, 1112)]
    assert [now for now in looks if leases.trusted(now)] == [1010, 1011, 1110, 1111]
    assert not leases.trusted(500), "a clock that was set back is a gap too"


def test_a_running_reconciler_recovers_jobs_workers_and_space(open_store, project, dataset):
    store = open_store(lease_seconds=1, blob_grace_seconds=0)
    datasets.delete(store, project, upload_dataset(store, project, b"deleted").id)
    go_back(store, tables.blobs.c.review_at, 3600)
    id = submit(store, project, dataset)
    announce(store, cpu=1)
    claim(store)
    upkeep = Reconciler(store)
    upkeep.start()
    try:
        until(lambda: jobs.get(store, project, id).status == "queued", "the job to be requeued")
        until(lambda: rows(store, tables.workers) == rows(store, tables.blob_chunks) == [], "the clean-up")
    finally:
        upkeep.stop()


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_a_job_is_taken_from_a_worker_that_froze_halfway_through_a_batch_of_statements(open_store, project, dataset):
    store, frozen = open_store(lease_seconds=1), open_store(lease_seconds=1)
    id = submit(store, project, dataset)
    claim(frozen)
    with frozen.db.read() as db:
        connection, upkeep = db.connection.driver_connection, Reconciler(store)
        upkeep.start()
        try:
            with suppress(psycopg.OperationalError), connection.pipeline():
                connection.execute("BEGIN")
                connection.execute("SET LOCAL idle_in_transaction_session_timeout = 100")
                connection.execute("SELECT id FROM jobs WHERE id = %s FOR UPDATE", [id]).fetchone()
                until(lambda: jobs.get(store, project, id).status == "queued", "the job to be requeued", 30)
        finally:
            upkeep.stop()
            db.invalidate()
    assert jobs.get(store, project, id).status == "queued"
