"""Processes that die, freeze or are told to stop in the middle of a job."""

import json
import signal

import psutil

from tests.support.running import (
    ENDLESS,
    descendants,
    ended,
    events_of,
    fork_server,
    in_training,
    is_gone,
    small_spec,
    weights_of,
)
from tests.support.servers import until


def assert_resumed_exactly(client, id, unbroken):
    assert weights_of(client, id) == unbroken
    assert "checkpoint of step" in events_of(client, id, "resumed")[0].message
    assert len(events_of(client, id, "succeeded")) == 1


def test_a_killed_job_resumes_with_its_whole_batch_and_whole_curves(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    cluster.process_of(id).kill()

    assert_resumed_exactly(client, id, unbroken)
    [crash] = events_of(client, id, "crashed")
    assert "signal 9" in crash.message and crash.severity == "warning"
    assert not events_of(client, id, "batch_halved")
    assert [point.step for point in client.curves(id) if "val_top1" in point.values] == list(range(10, 41, 10))


def test_a_job_does_not_outlive_its_guard(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    job = cluster.process_of(id)
    job.suspend()  # It now can't notice anything, so only the worker can end it.
    job.parent().kill()

    until(lambda: is_gone(job), "the job's process to end")
    assert_resumed_exactly(client, id, unbroken)


def test_a_job_that_keeps_dying_fails_with_its_exit_status_and_last_output(cluster, client, train):
    id = train(ENDLESS, then=[{"action": "export"}])
    attempt = 0
    for _ in range(3):
        attempt = in_training(client, id, attempt + 1).attempt
        cluster.process_of(id).send_signal(signal.SIGSEGV)

    job = ended(client, id, "failed")
    assert job.error.code == "crashed"
    for part in ("3 attempts", "signal 11", "exit status 139", "Fatal Python error: Segmentation fault"):
        assert part in job.error.message
    assert client.artifacts(id) == []
    assert ended(client, job.chain[0], "failed").error.code == "dependency_failed"


def test_a_frozen_worker_loses_its_job_and_changes_nothing_when_it_wakes(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    worker, job = cluster.worker_of(id), cluster.process_of(id)
    psutil.Process(worker.pid).suspend()
    try:
        until(lambda: is_gone(job), "the guard to end the job")
        assert_resumed_exactly(client, id, unbroken)
        before = client.job(id), client.events(id), client.artifacts(id), client.logs(id)
    finally:
        psutil.Process(worker.pid).resume()

    def dropped():
        return any(id in line and "no longer belongs" in line for line in worker.log().splitlines())

    worker.until(dropped, "it gave the job up")
    assert (client.job(id), client.events(id), client.artifacts(id), client.logs(id)) == before
    assert events_of(client, id, "worker_lost")


def test_a_killed_api_does_not_disturb_a_job(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    worker = cluster.worker_of(id)
    cluster.api.kill()
    worker.until(lambda: any(id in line and "Finished" in line for line in worker.log().splitlines()), "it finished")
    cluster.api.start()

    assert weights_of(client, id) == unbroken
    assert not events_of(client, id, "crashed")


def test_a_killed_worker_takes_its_processes_with_it_and_another_resumes(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    worker = cluster.worker_of(id)
    family = descendants(worker.pid)
    assert len(family) == 4  # Two warm servers, a guard and the job.
    worker.kill()

    until(lambda: all(map(is_gone, family)), "the worker's processes to end")
    assert_resumed_exactly(client, id, unbroken)
    assert events_of(client, id, "worker_lost")


def test_a_cancel_outlives_the_worker_that_never_heard_of_it(cluster, client, train):
    id = train(ENDLESS)
    in_training(client, id)
    worker = psutil.Process(cluster.worker_of(id).pid)
    worker.suspend()
    try:
        attempt = client.cancel(id).attempt
        assert ended(client, id, "cancelled").attempt == attempt
    finally:
        worker.resume()


def test_sigterm_saves_and_hands_back_without_counting_a_failure(cluster, client, train, unbroken):
    # No checkpoint is due, so the one that the job resumes from can only be the one that SIGTERM asked for.
    id = train(small_spec(60, checkpoint_seconds=600))
    reference = train(small_spec(60, checkpoint_seconds=600))
    in_training(client, id)
    worker = cluster.worker_of(id)
    name = worker.settings["worker_name"]
    # As systemd does it: every process of the service at once.
    for process in [psutil.Process(worker.pid), *descendants(worker.pid)]:
        process.terminate()

    assert worker.process.wait(120) == 0
    assert name not in [other.name for other in client.workers()]
    assert list((worker.home / "work").iterdir()) == []
    assert_resumed_exactly(client, id, weights_of(client, reference))
    assert [event.severity for event in events_of(client, id, "handed_back")] == ["info"]
    assert not [event for event in client.events(id) if event.severity != "info"]
    lines = [json.loads(line) for line in worker.log().splitlines()]
    assert [line["message"] for line in lines if line.get("job_id") == id][-1] == "Stopped early."


def test_a_dead_warm_server_is_replaced_and_its_job_goes_on(cluster, client, train, unbroken):
    id = train()
    in_training(client, id)
    worker = cluster.worker_of(id)
    fork_server(worker.pid).kill()
    assert weights_of(client, id) == unbroken
    assert not events_of(client, id, "crashed")

    # With both workers busy, one of the two jobs is on the worker whose server died.
    both = [train(ENDLESS), train(ENDLESS)]
    for id in both:
        in_training(client, id)
    assert worker in map(cluster.worker_of, both)
