"""Jobs that take slots on several workers: all at once or none, and under one attempt."""

import pytest

from store import fleet, jobs, reconciler, tables
from store.attempts import HAND_BACK, Report
from store.errors import LeaseLost
from tests.support.records import announce, claim, event_codes, go_back, rows, submit


@pytest.fixture
def pair(store, project, dataset):
    """The id of a queued job on two nodes, and two idle workers."""
    for name in "ab":
        announce(store, name, cpu=1)
    return submit(store, project, dataset, nodes=2)


def reason(store, project, id):
    return jobs.get(store, project, id).waiting_reason


def crashes(store):
    return rows(store, tables.jobs)[-1].crashes


def test_a_gang_takes_all_its_slots_at_once_and_frees_them_together(store, project, dataset, pair):
    first = claim(store, worker="a")
    urgent = submit(store, project, dataset, priority=9)
    assert [worker.job_ids for worker in fleet.list_workers(store, project)] == [[pair], [pair]]

    second = claim(store, worker="b")
    assert [(one.job.id, one.job.attempt, one.rank) for one in (first, second)] == [(pair, 1, 0), (pair, 1, 1)]
    second.report(Report(progress={"fraction": 0.9}, events=[("resumed", "Resumed.", "info")]))
    assert jobs.get(store, project, pair).progress.fraction == 0
    first.succeed({})
    with pytest.raises(LeaseLost):
        second.renew()
    assert event_codes(store, project, pair) == ["queued", "running", "succeeded"]
    assert claim(store, worker="b").job.id == urgent


def test_a_slot_that_is_promised_to_a_gang_goes_to_no_other_job(store, project, dataset):
    for name in "ab":
        announce(store, name, cpu=2)
    pair = submit(store, project, dataset, nodes=2, devices=2)
    claim(store, free=2, worker="a")
    submit(store, project, dataset)
    assert claim(store, free=1, total=2, worker="b") is None
    assert claim(store, free=2, worker="b").job.id == pair


def test_small_jobs_cannot_starve_a_gang(store, project, dataset):
    for name in "ab":
        announce(store, name, cpu=1)
    submit(store, project, dataset)
    running = claim(store, worker="b")
    pair, _ = submit(store, project, dataset, nodes=2), submit(store, project, dataset)
    assert claim(store, worker="a") is None
    assert reason(store, project, pair) == "Waiting for a CPU slot to be free on each of 2 workers."
    running.succeed({})
    assert claim(store, worker="b").job.id == pair


def test_gangs_cannot_starve_a_large_job_that_is_ahead_of_them(store, project, dataset):
    announce(store, "narrow", cpu=1)
    announce(store, "wide", cpu=2)
    submit(store, project, dataset)
    running = claim(store, free=2, worker="wide")
    large, pair = submit(store, project, dataset, devices=2), submit(store, project, dataset, nodes=2)
    assert claim(store, total=2, worker="wide") is None
    assert claim(store, worker="narrow") is None
    running.succeed({})
    started = claim(store, free=2, worker="wide")
    assert started.job.id == large
    started.succeed({})
    assert claim(store, worker="narrow").job.id == pair


@pytest.mark.parametrize(
    ("other", "why"),
    [
        ({"light": 1}, "It needs 2 workers with a CPU slot each, and the cluster has 1."),
        ({"cpu": 1, "said": {"fault": "Its disk is full."}}, "Worker b can't run it. Its disk is full."),
        ({"cpu": 1, "said": {"version": "2.0"}}, "No 2 workers can train together."),
        ({"cpu": 1, "said": {"machine": "another"}}, "No 2 workers can train together."),
        ({"cpu": 1, "said": {"address": "192.0.2.1"}}, "No 2 workers can train together."),
    ],
)
def test_a_gang_that_the_cluster_cannot_hold_says_why_and_blocks_nothing(store, project, dataset, pair, other, why):
    announce(store, "b", **other)
    small = submit(store, project, dataset)
    assert reason(store, project, pair).startswith(why)
    assert claim(store, worker="a").job.id == small


def test_machines_with_addresses_of_their_own_meet_at_the_first(store, pair):
    for name, address in (("a", "192.0.2.1"), ("b", "192.0.2.2")):
        announce(store, name, cpu=1, said={"address": address, "machine": name})
    claim(store, worker="b").open_rendezvous(4000)
    meeting = claim(store, worker="a").job.rendezvous
    assert (meeting["host"], meeting["port"]) == ("192.0.2.2", 4000)


@pytest.mark.parametrize("joined", [True, False])
def test_a_lost_member_ends_the_attempt_but_is_a_crash_only_if_it_had_joined(store, project, pair, joined):
    first = claim(store, worker="a")
    if joined:
        claim(store, worker="b").renew()
    reconciler.recover_expired(store)
    assert first.renew() is None

    go_back(store, tables.gang_members.c.lease_until, 3600)
    reconciler.recover_expired(store)
    with pytest.raises(LeaseLost):
        first.renew()
    assert (event_codes(store, project, pair)[-1], crashes(store)) == ("worker_lost", joined)
    assert claim(store, worker="b").job.attempt == 2


def test_a_member_that_stops_asks_the_first_to_save(store, pair):
    first = claim(store, worker="a")
    claim(store, worker="b")
    announce(store, "b", cpu=1, stopping=True)
    assert first.renew() == HAND_BACK


def test_a_gang_counts_once_towards_its_projects_limit(open_store, project, dataset, pair):
    store = open_store(max_running_jobs=2)
    claim(store, worker="a")
    second, _ = submit(store, project, dataset), submit(store, project, dataset)
    assert claim(store, worker="c").job.id == second
    assert claim(store, worker="d") is None
