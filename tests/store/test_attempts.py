"""A worker's writes, and what becomes of them when the job has moved on."""

import hashlib

import pytest

from store import blobs, jobs, outputs, reconciler, tables
from store.attempts import Report
from store.blobs import Role
from store.errors import LeaseLost, NotFound
from tests.support.records import claim, expire_lease, files_of, go_back, rows, stage, submit


@pytest.fixture
def attempt(store, project, dataset):
    submit(store, project, dataset)
    return claim(store)


@pytest.mark.parametrize("since", ["requeued", "claimed again", "finished", "deleted"])
def test_a_stale_attempt_changes_nothing(store, project, attempt, since):
    id = attempt.job.id
    stage(attempt, {"latest": b"old"})
    expire_lease(store, id)
    reconciler.recover_expired(store)
    if since != "requeued":
        # By the same worker, so that only the attempt's number tells the two apart.
        second = claim(store)
        stage(second, {"latest": b"new"})
    if since in ("finished", "deleted"):
        second.succeed({"top1": 1.0})
    if since == "deleted":
        jobs.delete(store, project, id)
    [loose] = blobs.write_small(store, project, [b"late"])
    before = [rows(store, table) for table in tables.metadata.sorted_tables]
    for write in (
        lambda: attempt.report(Report({"fraction": 0.5}, {}, {("loss", 1): (0, 1.0)}, [("a", "b", "info")], "text")),
        lambda: attempt.link(Role.STAGED, {"latest": hashlib.sha256(b"old").hexdigest()}),
        lambda: attempt.keep(Role.STAGED, {"latest": loose}),
        attempt.commit_checkpoint,
        attempt.renew,
        lambda: attempt.succeed({"top1": 0.0}),
        lambda: attempt.finish_check([]),
        lambda: attempt.fail("late", "Too late."),
        lambda: attempt.hand_back("late", "Too late.", crashed=True),
    ):
        with pytest.raises(LeaseLost):
            write()
    assert [rows(store, table) for table in tables.metadata.sorted_tables] == before


def test_a_renewal_saves_the_lease_and_brings_the_users_request(store, project, attempt):
    expire_lease(store, attempt.job.id)
    assert attempt.renew() is None
    reconciler.recover_expired(store)
    jobs.cancel(store, project, attempt.job.id)
    assert attempt.renew() == "cancel"


def test_reports_become_progress_curves_events_and_a_log(store, project, attempt):
    id = attempt.job.id
    points = {("loss", 2): (0, 0.5), ("loss", 10): (1, 0.4)}
    attempt.report(Report({"fraction": 0.1}, {"train": {"lr": 0.01}}, points, log="one\n"))
    # A resumed job reports some steps again, and any job may print what Postgres can't hold.
    attempt.report(Report(points={("loss", 10): (1, float("inf"))}, events=[("odd", "a\0b", "warning")], log="\udc80"))
    job = jobs.get(store, project, id)
    assert (job.progress.fraction, job.resolved_spec) == (0.1, {"train": {"lr": 0.01}})
    points = [(point.step, point.epoch, point.values) for point in outputs.curves(store, project, id)]
    assert points == [(2, 0, {"loss": 0.5}), (10, 1, {"loss": None})]
    assert "".join(outputs.log(store, project, id)) == "one\n\ufffd"
    [event] = outputs.events(store, project, id, after=2)
    assert (event.id, event.message, event.severity) == (3, "a\ufffdb", "warning")
    assert outputs.events(store, project, id, after=10**30) == []


def test_artifacts_appear_only_with_success(store, project, attempt):
    id = attempt.job.id
    stage(attempt, {"latest": b"state"})
    attempt.commit_checkpoint()
    stage(attempt, {"model.onnx": b"graph"})
    with pytest.raises(NotFound, match="is running"):
        outputs.artifact(store, project, id, "model.onnx")
    attempt.succeed({})
    assert files_of(store, id, Role.ARTIFACT) == {"model.onnx": b"graph"}
    assert files_of(store, id, Role.CHECKPOINT) == {}
    with pytest.raises(NotFound, match=r"It has model\.onnx"):
        outputs.artifact(store, project, id, "model.pt")


def test_a_failed_job_keeps_no_files(store, attempt):
    stage(attempt, {"latest": b"state"})
    attempt.commit_checkpoint()
    stage(attempt, {"model.onnx": b"wrong"})
    attempt.fail("export_mismatch", "Outputs differ.")
    assert rows(store, tables.blob_refs) == []


def test_the_next_attempt_gets_the_last_whole_checkpoint(store, attempt):
    stage(attempt, {"latest": b"step 1", "best": b"step 1"})
    attempt.commit_checkpoint()
    stage(attempt, {"latest": b"step 2"})
    attempt.commit_checkpoint()
    stage(attempt, {"best": b"step 3"})
    attempt.hand_back("crashed", "Killed.", crashed=True)
    claim(store).commit_checkpoint()
    assert files_of(store, attempt.job.id, Role.CHECKPOINT) == {"latest": b"step 2", "best": b"step 1"}


def test_staging_a_name_again_replaces_its_content(store, attempt):
    for content in (b"first", b"first", b"second"):
        stage(attempt, {"model": content})
    assert files_of(store, attempt.job.id, Role.STAGED) == {"model": b"second"}


def test_only_crashes_count_towards_giving_up(open_store, project, dataset):
    store = open_store(max_crashes=2)
    id = submit(store, project, dataset)
    for _ in range(3):
        claim(store).hand_back("worker_stopping", "The worker is stopping.")
    claim(store).hand_back("out_of_memory", "Killed.", crashed=True, out_of_memory=True)
    last = claim(store)
    assert (last.job.attempt, last.job.memory_kills) == (5, 1)
    last.hand_back("crashed", "Exit status 139.", crashed=True)
    error = jobs.get(store, project, id).error
    assert error == {"code": "crashed", "message": "Gave up after 2 attempts that died. Exit status 139."}


def test_the_time_limit_is_spent_by_running_and_not_by_waiting(store, project, dataset):
    id = submit(store, project, dataset, time_limit_seconds=50_000)
    first = claim(store)
    go_back(store, tables.jobs.c.claimed_at, 10_000, id)
    first.hand_back("worker_stopping", "The worker is stopping.")
    go_back(store, tables.jobs.c.started_at, 99_000, id)
    claim(store)
    # The second attempt ran for 5,000 s, and its lease ran out 20,000 s before anyone noticed.
    go_back(store, tables.jobs.c.claimed_at, 25_000, id)
    go_back(store, tables.jobs.c.lease_until, 20_000 + store.settings.lease_seconds, id)
    reconciler.recover_expired(store)
    job = claim(store).job
    assert job.time_limit_seconds - job.run_seconds == pytest.approx(35_000, abs=300)
