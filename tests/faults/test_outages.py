"""Redis, Postgres and disks that fail in the middle of a job, and messages that come twice or never."""

import random
import time
from contextlib import closing, suppress

import psutil

from store.broker import Broker, Message
from tests.support.running import (
    ENDLESS,
    ended,
    events_of,
    fork_server,
    in_training,
    is_gone,
    job_processes,
    limit_files,
    small_spec,
    weights_of,
)
from tests.support.servers import until
from tuneyard import ApiError


def listeners(cluster):
    with cluster.redis.client() as redis:
        return redis.info("clients")["blocked_clients"]


def test_jobs_run_while_redis_is_away_and_workers_listen_again_when_it_is_back(cluster, client, train, unbroken):
    until(lambda: listeners(cluster) == 2, "both workers to listen")
    running = train()
    in_training(client, running)
    with cluster.redis.client() as redis:
        redis.flushall()
    cluster.redis.stop()
    unannounced = train()

    assert [weights_of(client, id) for id in (running, unannounced)] == [unbroken, unbroken]
    cluster.redis.start()
    until(lambda: listeners(cluster) == 2, "both workers to listen again")


def test_repeated_messages_start_each_job_once(cluster, client, train):
    ids = [train(small_spec(1)) for _ in range(6)]
    with closing(Broker(cluster.redis.url())) as broker:
        broker.send([Message("cpu")] * 200)
        until(lambda: all(client.job(id).finished for id in ids), "the jobs to end", 300)

    for id in ids:
        ended(client, id)
        assert [event.code for event in client.events(id)] == ["queued", "running", "succeeded"]


def test_a_job_survives_a_restart_of_postgres(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    cluster.postgres.restart()

    assert weights_of(client, id) == unbroken
    assert len(events_of(client, id, "succeeded")) == 1


def test_an_outage_longer_than_the_lease_ends_the_attempt_but_is_not_a_crash(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    job = cluster.process_of(id)
    cluster.postgres.stop()
    until(lambda: is_gone(job), "the guard to end the job")
    cluster.postgres.start()

    assert weights_of(client, id) == unbroken
    assert events_of(client, id, "lease_lapsed") and events_of(client, id, "resumed")
    assert not [event for event in client.events(id) if event.severity != "info"]


def test_a_job_whose_disk_fills_resumes_from_its_last_whole_checkpoint(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    limit_files(cluster.process_of(id), 10_000)

    assert weights_of(client, id) == unbroken
    assert len(events_of(client, id, "disk_full")) == 1
    assert events_of(client, id, "resumed")


def test_disks_that_stay_full_make_the_job_wait_with_that_cause(cluster, client, train, unbroken):
    servers = [fork_server(worker.pid) for worker in cluster.workers.values()]
    for server in servers:
        limit_files(server, 10_000)
    try:
        id = train()
        until(lambda: len(events_of(client, id, "disk_full")) > 3, "more attempts than a job may crash", 300)
        until(lambda: "disk filled" in (client.job(id).waiting_reason or ""), "the reason", 300)
    finally:
        for server in servers:
            limit_files(server)

    assert weights_of(client, id) == unbroken


def test_a_job_waits_with_its_checkpoint_while_the_blob_folder_is_an_empty_mount_point(
    cluster, client, train, unbroken
):
    id = train()
    in_training(client, id)
    with cluster.unmounted() as mount_point:
        until(lambda: "blob" in (client.job(id).waiting_reason or ""), "the job to wait for the store")
        until(lambda: all(worker.fault for worker in client.workers()), "both workers to say so")
        assert list(mount_point.iterdir()) == []

    assert weights_of(client, id) == unbroken
    assert [event.severity for event in events_of(client, id, "store_missing")] == ["warning"]
    assert events_of(client, id, "resumed") and not events_of(client, id, "checkpoint_damaged")


def test_a_cancel_that_races_with_completion_gives_one_whole_outcome(cluster, client, train):
    timed = ended(client, train(small_spec(1)))
    seconds = (timed.finished_at - timed.created_at).total_seconds()
    chance = random.Random(0)
    for _ in range(10):
        id = train(small_spec(1))
        time.sleep(seconds * chance.uniform(0.6, 1.1))
        expected = "succeeded"
        with suppress(ApiError):
            client.cancel(id)
            expected = "cancelled"

        ended(client, id, expected)
        assert [event.code for event in client.events(id) if event.code in ("succeeded", "cancelled")] == [expected]
        assert bool(client.artifacts(id)) == (expected == "succeeded")
    until(lambda: not any(job_processes(worker.pid) for worker in cluster.workers.values()), "no job to be left")


def test_neither_the_api_nor_a_supervisor_has_loaded_torch(cluster, client, train):
    id = train(ENDLESS)
    in_training(client, id)

    def has_torch(pid):
        return any("libtorch" in region.path for region in psutil.Process(pid).memory_maps())

    assert has_torch(cluster.process_of(id).pid)
    assert not any(has_torch(part.pid) for part in (cluster.api, *cluster.workers.values()))
