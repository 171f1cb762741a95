"""Long polls and event streams."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from store import projects
from store.attempts import Report
from tests.support import records
from tests.support.api import refusal, serving
from tests.support.servers import until

STREAM = {"Accept": "text/event-stream"}


@pytest.fixture
def pool():
    with ThreadPoolExecutor(4) as threads:
        yield threads


def wait_for_waiters(api, count):
    until(lambda: len(api.store.watcher._waiters) == count, f"{count} requests to wait")


def streamed(response):
    """The events of a stream, as they arrive."""
    id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            id = int(line.removeprefix("id: "))
        elif line.startswith("data: "):
            event = json.loads(line.removeprefix("data: "))
            assert event["id"] == id
            yield event


def test_a_long_poll_ends_with_its_job_or_its_chain_though_another_process_ran_them(api, http, open_store, pool):
    elsewhere = open_store()
    id = http.submit(then=[{"action": "export"}])["id"]
    assert http.job(id, wait=0.05)["status"] == "queued"
    job, chain = pool.submit(http.job, id, wait=60), pool.submit(http.job, id, wait=60, **{"for": "chain"})
    wait_for_waiters(api, 2)
    records.claim(elsewhere).succeed({})
    assert job.result(50)["chain_status"] == "running"
    records.claim(elsewhere).succeed({})
    assert chain.result(50)["chain_status"] == "succeeded"


def test_a_long_poll_on_a_dataset_ends_with_its_check_or_its_deletion(api, http, pool):
    checked, deleted = (http.upload().headers["Location"] for _ in range(2))
    polls = [pool.submit(http.get, route, params={"wait": 60}) for route in (checked, deleted)]
    wait_for_waiters(api, 2)
    records.claim(http.store, "light").finish_check([], classes=["a"])
    http.delete(deleted)
    assert polls[0].result(50).json()["status"] == "ready"
    assert refusal(polls[1].result(50)) == (404, "not_found")


def test_long_polls_hold_no_thread_and_no_database_connection(serve):
    api = serve(database_connections=2)
    http = api.keyless()
    id = http.submit()["id"]
    polls = [api.begin(f"GET /v1/jobs/{id}?wait=60 HTTP/1.0\r\nHost: localhost\r\n\r\n".encode()) for _ in range(100)]
    wait_for_waiters(api, 100)
    assert http.post(f"/v1/jobs/{id}/cancel").status_code == 202
    for poll in polls:
        with poll.makefile("rb") as reply:
            assert b'"status":"cancelled"' in reply.read()


def test_stopping_the_server_answers_its_long_polls(store, pool):
    with serving(store) as api:
        http = api.keyless()
        poll = pool.submit(http.job, http.submit()["id"], wait=60)
        wait_for_waiters(api, 1)
        api.server.__exit__()
        assert poll.result(50)["status"] == "queued"


def test_events_stream_as_they_happen_and_resume_after_the_last_one_seen(http):
    route = f"/v1/jobs/{http.submit()['id']}/events"
    with http.stream("GET", route, headers=STREAM) as response:
        assert response.headers["Content-Type"].startswith("text/event-stream")
        events = streamed(response)
        assert next(events)["code"] == "queued"
        attempt = records.claim(http.store)
        assert next(events)["code"] == "running"
        attempt.report(Report(events=[("note", "two\n\ndata: lines", "warning")]))
        assert next(events)["message"] == "two\n\ndata: lines"
        attempt.succeed({})
        assert [event["status"] for event in events] == ["succeeded"]

    assert [event["id"] for event in streamed(http.get(route, headers=STREAM | {"Last-Event-ID": "2"}))] == [3, 4]
    assert http.get(route, headers=STREAM | {"Last-Event-ID": "4"}).status_code == 204
    first = http.get(route, params={"limit": 3}).json()
    rest = http.get(route, params={"limit": 3, "cursor": first["next_cursor"]}).json()
    assert [event["id"] for event in first["items"] + rest["items"]] == [1, 2, 3, 4]
    assert rest["next_cursor"] is None


def test_a_stream_tells_a_revoked_key_nothing_more(api):
    http = api.with_key("team")
    with http.stream("GET", f"/v1/jobs/{http.submit()['id']}/events", headers=STREAM) as response:
        events = streamed(response)
        next(events)
        wait_for_waiters(api, 1)
        projects.revoke_key(api.store, http.key)
        records.claim(api.store)
        assert list(events) == []
