"""The watchdog's promises, and what the supervisor makes of each way in which a process can end."""

import os
import subprocess
import sys
from contextlib import closing

import psutil
import pytest

from models.core.errors import JobError
from store import outputs
from tests.support import records
from tests.support.needs import ROOT
from tests.support.running import is_gone
from tests.support.servers import until
from workers import memory, wire
from workers.child import Child
from workers.lease import Interrupted, Lease
from workers.reports import ReportBuffer
from workers.supervision import supervise

ON_SQLITE = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def first(child, kind):
    return until(lambda: [message for message in child.listen(0.05) if message[0] == kind], kind, every=0)[0]


def hog(child):
    child.send("payload", {"do": "hog"})
    helper = psutil.Process(int(first(child, "event")[2]))
    return [helper.parent(), helper]


def test_closing_ends_a_job_stuck_in_native_code_and_its_descendants(toy_server):
    with closing(Child(toy_server)) as child:
        family = hog(child)
        assert not any(map(is_gone, family))
    assert all(map(is_gone, family))


@pytest.mark.parametrize("toy_server", [1.0], indirect=True)
def test_a_job_ends_when_renewals_stop(toy_server):
    with closing(Child(toy_server)) as child:
        child.send("payload", {"do": "hog"})
        until(lambda: [*child.listen(0.05)] == [] and child.ended, "the end", every=0)
        assert (child.lease_lapsed, child.status) == (True, None)
        assert not psutil.pid_exists(child.pid)


def test_everything_ends_when_the_supervisor_is_killed():
    script = """
from workers.child import Child, ForkServer
child = Child(server := ForkServer("tests.support.toy_work", 600))
child.send("payload", {"do": "hog"})
while True:
    for message in child.listen(1):
        print(message, flush=True)
"""
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE) as supervisor:
        supervisor.stdout.readline()
        family = psutil.Process(supervisor.pid).children(recursive=True)
        supervisor.kill()
    assert len(family) == 4  # The server, the watchdog, the job and its helper.
    until(lambda: all(map(is_gone, family)), "them all to end")


def test_a_request_to_stop_that_comes_before_the_job_exists_is_not_lost(toy_server):
    with closing(Child(toy_server)) as child:
        child.request_stop()
        child.send("payload", {"do": "wait"})
        assert first(child, "outcome") == ["outcome", "stopped"]


def test_messages_are_whole_however_the_stream_is_cut():
    decoder = wire.Decoder()
    stream = '["event", "é\\n"]\n["stopped"]\n["half'.encode()
    assert [message for byte in stream for message in decoder.feed(bytes([byte]))] == [["event", "é\n"], ["stopped"]]


@pytest.fixture
def run(open_store, project, toy_server):
    """Supervises an order as a claimed job, and keeps that job's log in `run.log`."""

    def run(**payload):
        store = open_store(max_log_bytes=1000)
        id = records.submit(store, project, records.ready_dataset(store, project))
        attempt = records.claim(store)
        reports = ReportBuffer(attempt)
        try:
            return supervise(toy_server, payload, Lease(attempt), reports)
        finally:
            reports.write()
            run.log = "".join(outputs.log(store, project, id))

    return run


@ON_SQLITE
def test_a_job_is_not_given_the_workers_credentials(run):
    environment = run(do="nothing")["environment"]
    assert "PATH" in environment and "secret" not in environment.values()


def test_output_that_is_not_text_is_logged_all_the_same(run):
    run(do="print", text="größe ", times=2)
    assert run.log == "größe größe \ufffd\ufffd"


@ON_SQLITE
def test_a_log_stops_at_its_limit_and_says_so(run):
    run(do="print", text="x", times=3_000_000)
    kept, notice, _ = run.log.split("\n")
    assert kept == "x" * 1000 and "TUNEYARD_MAX_LOG_BYTES" in notice


@ON_SQLITE
def test_an_exit_without_a_word_is_a_crash_with_its_status_and_output(run):
    with pytest.raises(Interrupted, match=r"exit status 3\. Its last output:\nlast words$") as caught:
        run(do="exit")
    assert (caught.value.code, caught.value.crashed) == ("crashed", True)


@ON_SQLITE
@pytest.mark.parametrize(
    ("what", "kind", "code", "text"),
    [
        ("job", JobError, "diverged", "NaN."),
        ("key", JobError, "internal_error", "KeyError: 'lr'"),
        ("gpu", Interrupted, "crashed", "RuntimeError: CUDA error"),
        ("loader", Interrupted, "crashed", "LoaderStalled: No batch came."),
    ],
)
def test_only_errors_that_may_pass_get_another_attempt(run, what, kind, code, text):
    with pytest.raises(kind, match=text) as caught:
        run(do="raise", what=what)
    assert caught.value.code == code
    assert ("Traceback" in run.log) == (what != "job")


@ON_SQLITE
def test_a_gang_that_the_databases_absence_broke_up_has_not_crashed(open_store, project, toy_server):
    """Nothing renews the lease here. One node's watchdog is the first to act, and the others lose that peer."""
    store = open_store(lease_seconds=1)
    dataset = records.ready_dataset(store, project)
    for name in "ab":
        records.announce(open_store(), name, cpu=1)
    records.submit(store, project, dataset, nodes=2)
    attempt = records.claim(store, worker="a")
    with pytest.raises(Interrupted) as caught:
        supervise(toy_server, {"do": "raise", "what": "peer"}, Lease(attempt), ReportBuffer(attempt))
    assert (caught.value.code, caught.value.crashed) == ("lease_lapsed", False)


def test_memory_kills_are_read_from_the_nearest_counter_that_counts(tmp_path, monkeypatch):
    counters = [tmp_path / "memory.events", tmp_path / "v1" / "memory.oom_control", tmp_path / "vmstat"]
    monkeypatch.setattr(memory, "COUNTERS", counters)
    assert memory.kills() == 0
    counters[2].write_text("pgfault 12\noom_kill 9\n")
    assert memory.kills() == 9
    counters[1].parent.mkdir()
    counters[1].write_text("oom_kill_disable 0\nunder_oom 0\noom_kill 5\n")
    assert memory.kills() == 5
    (tmp_path / "v1" / "release_agent").touch()
    assert memory.kills() == 9
    counters[0].write_text("oom 7\noom_kill 2\noom_group_kill 1\n")
    assert memory.kills() == 2
