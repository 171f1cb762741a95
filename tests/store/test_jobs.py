"""What a project can do with a job, in each of its statuses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from store import datasets, jobs, outputs, tables
from store.errors import Conflict, Invalid, LimitReached, NotFound
from store.idempotency import Idempotency
from tests.support.records import claim, event_codes, new_job, ready_dataset, rows, stage, submit, upload_dataset


def test_a_job_goes_from_queued_to_succeeded_and_records_each_step(store, project, dataset):
    id = submit(store, project, dataset, name="première", spec={"seed": 3})
    queued = jobs.get(store, project, id)
    assert (queued.status, queued.attempt, queued.started_at) == ("queued", 0, None)
    attempt = claim(store)
    assert jobs.get(store, project, id).status == "running"
    attempt.succeed({"top1": 0.75, "undefined": float("nan")})
    done = jobs.get(store, project, id)
    assert (done.status, done.chain_status, done.name, done.spec) == ("succeeded", "succeeded", "première", {"seed": 3})
    assert done.metrics == {"top1": 0.75, "undefined": None}
    assert done.progress.fraction == 1
    assert done.created_at <= done.started_at <= done.finished_at
    events = [(event.id, event.status, event.attempt) for event in outputs.events(store, project, id)]
    assert events == [(1, "queued", 0), (2, "running", 1), (3, "succeeded", 1)]


def test_a_paused_job_is_passed_over_and_keeps_its_place(store, project, dataset):
    first, second, third = (submit(store, project, dataset) for _ in range(3))
    jobs.pause(store, project, first)
    assert claim(store).job.id == second
    jobs.resume(store, project, first)
    assert [claim(store).job.id, claim(store).job.id] == [first, third]


def test_a_pause_that_is_taken_back_in_time_leaves_the_job_running(store, project, dataset):
    id = submit(store, project, dataset)
    attempt = claim(store)
    assert jobs.pause(store, project, id).requested == "pause"
    resumed = jobs.resume(store, project, id)
    assert (resumed.status, resumed.requested) == ("running", None)
    # The worker may have stopped the job all the same.
    attempt.hand_back("interrupted", "Stopped.")
    assert jobs.get(store, project, id).status == "queued"


def test_a_refusal_names_the_status_that_forbids_it(store, project, dataset):
    id = submit(store, project, dataset)
    with pytest.raises(Conflict, match="is queued, so it can't be resumed"):
        jobs.resume(store, project, id)
    attempt = claim(store)
    jobs.cancel(store, project, id)
    with pytest.raises(Conflict, match="is being cancelled, so it can't be paused"):
        jobs.pause(store, project, id)
    with pytest.raises(Conflict, match="Cancel it before deleting it"):
        jobs.delete(store, project, id)
    attempt.fail("killed", "Ended by a signal.")
    with pytest.raises(Conflict, match="is cancelled, so it can't be cancelled"):
        jobs.cancel(store, project, id)


def test_a_cancel_that_races_with_success_either_wins_or_is_refused(open_store, store, project, dataset):
    api = open_store()
    for _ in range(15):
        id = submit(store, project, dataset)
        attempt = claim(store)
        stage(attempt, {"model": b"weights"})
        together = threading.Barrier(2)
        with ThreadPoolExecutor(1) as pool:
            cancel = pool.submit(lambda id=id, together=together: (together.wait(), jobs.cancel(api, project, id)))
            together.wait()
            attempt.succeed({})
        outcome = (jobs.get(store, project, id).status, list(outputs.artifacts(store, project, id)))
        refused = isinstance(cancel.exception(), Conflict)
        assert outcome == (("succeeded", ["model"]) if refused else ("cancelled", []))
        assert event_codes(store, project, id).count(outcome[0]) == 1


def test_another_projects_ids_are_not_found(store, project, other_project, dataset):
    id = submit(store, project, dataset)
    readers = (jobs.get, outputs.events, outputs.log, outputs.curves, outputs.artifacts)
    for action in (*readers, jobs.cancel, jobs.pause, jobs.resume, jobs.delete):
        with pytest.raises(NotFound):
            action(store, other_project, id)
    for action in (datasets.get, datasets.findings, datasets.delete, submit):
        with pytest.raises(NotFound):
            action(store, other_project, dataset)
    assert jobs.page(store, other_project).items == datasets.page(store, other_project).items == []
    with pytest.raises(NotFound):
        submit(store, other_project, ready_dataset(store, other_project), "export", parent_id=id)
    assert jobs.get(store, project, id).status == "queued"


def test_what_is_no_id_is_not_found_and_not_repeated(store, project):
    for text in ("", "\0", "\ud800", "' OR 1=1 --", "é" * 32):
        with pytest.raises(NotFound, match=r"^There is no such job\.$"):
            jobs.get(store, project, text)


def test_a_name_that_cannot_be_stored_is_refused(store, project, dataset):
    for name in ("a\0b", "\udc80", "x" * 256):
        with pytest.raises(Invalid) as refusal:
            submit(store, project, dataset, name=name)
        assert refusal.value.field == "name"
    assert jobs.page(store, project, name="a\0b").items == []


def test_pages_miss_and_repeat_nothing_while_jobs_come_and_go(store, project, dataset):
    ids = [submit(store, project, dataset) for _ in range(5)]
    first = jobs.page(store, project, limit=2)
    submit(store, project, dataset)
    jobs.cancel(store, project, ids[3])
    jobs.delete(store, project, ids[3])
    rest = jobs.page(store, project, limit=3, cursor=first.next_cursor)
    assert [job.id for job in first.items + rest.items] == ids[::-1]
    assert rest.next_cursor is None
    for cursor in ("-1", "9" * 30, "x"):
        with pytest.raises(Invalid, match="next_cursor"):
            jobs.page(store, project, cursor=cursor)


def test_filters_combine_and_checks_are_never_listed(store, project, dataset):
    train = submit(store, project, dataset, name="50%")
    export = submit(store, project, dataset, "export", parent_id=train, name="500")
    elsewhere = submit(store, project, upload_dataset(store, project).id, pipeline="fcos")
    claim(store)

    def listed(**filters):
        return [job.id for job in jobs.page(store, project, **filters).items]

    assert listed() == [elsewhere, export, train]
    assert listed(status="queued", dataset_id=dataset) == listed(parent_id=train) == [export]
    assert listed(name="50%") == listed(action="train", pipeline="classification") == [train]
    assert listed(action="check") == []
    with pytest.raises(NotFound):
        jobs.get(store, project, dataset)


def test_the_limit_on_waiting_jobs_takes_a_chain_whole_or_not_at_all(open_store, project, other_project, dataset):
    store = open_store(max_queued_jobs=2)
    jobs.pause(store, project, submit(store, project, dataset))
    upload_dataset(store, project)
    with pytest.raises(LimitReached, match="TUNEYARD_MAX_QUEUED_JOBS"):
        jobs.submit(store, project, [new_job(dataset), new_job(dataset)])
    submit(store, project, dataset)
    with pytest.raises(LimitReached):
        submit(store, project, dataset)
    submit(store, other_project, upload_dataset(store, other_project).id)
    claim(store)
    submit(store, project, dataset)
    assert len(jobs.page(store, project).items) == 3


def test_requests_with_one_key_make_one_job_even_at_the_same_moment(open_store, project, dataset):
    stores = [open_store() for _ in range(4)]
    once = Idempotency("key", {"a": 1, "b": 2})
    with ThreadPoolExecutor(4) as pool:
        made = set(pool.map(lambda store: jobs.submit(store, project, [new_job(dataset)], once).id, stores))
    assert made == {job.id for job in jobs.page(stores[0], project).items}
    assert {jobs.replay(stores[0], project, Idempotency("key", {"b": 2, "a": 1})).id} == made


def test_a_key_belongs_to_one_request_of_one_project_while_its_job_exists(store, project, other_project, dataset):
    id = jobs.submit(store, project, [new_job(dataset)], Idempotency("key", 1)).id
    changed = Idempotency("key", 2)
    with pytest.raises(Invalid) as refusal:
        jobs.submit(store, project, [new_job(dataset)], changed)
    assert refusal.value.code == "idempotency_key_reused"
    assert jobs.replay(store, other_project, changed) is None
    jobs.cancel(store, project, id)
    jobs.delete(store, project, id)
    assert jobs.submit(store, project, [new_job(dataset)], changed).id != id


def test_a_refused_submission_leaves_no_step_and_no_key_behind(store, project, dataset):
    with pytest.raises(NotFound):
        jobs.submit(store, project, [new_job(dataset), new_job("0" * 32)], Idempotency("key", 1))
    assert jobs.page(store, project).items == []
    assert rows(store, tables.idempotency_keys) == []
