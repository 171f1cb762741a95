"""An age limit deletes what is old, and nothing that an alias or recent work needs."""

import pytest

from store import aliases, datasets, jobs, quotas, retention, tables
from tests.support.records import claim, go_back, new_job, ready_dataset, rows, stage, submit, submit_chain

DAY = 86_400


@pytest.fixture
def store(open_store):
    return open_store(retention_days=30)


def finish_all(store, files=None):
    while attempt := claim(store):
        stage(attempt, files or {})
        attempt.succeed({})


def wait(store, days):
    for column in (tables.jobs.c.finished_at, tables.datasets.c.finished_at, tables.alias_moves.c.created_at):
        go_back(store, column, days * DAY)


def left_by_retention(store):
    while retention.apply(store):
        pass
    return {row.id for table in (tables.jobs, tables.datasets) for row in rows(store, table)}


def test_the_dry_run_lists_what_goes_and_the_bytes_that_it_frees(store, open_store, project):
    dataset = ready_dataset(store, project, {"manifest": bytes(7)})
    first, second = submit(store, project, dataset), submit(store, project, dataset)
    finish_all(store, {"shared by the old": bytes(100), "shared with the new": bytes(1000)})
    wait(store, 29)
    assert retention.expired(store, 30) == []
    wait(store, 2)
    new = submit(store, project, fresh := ready_dataset(store, project))
    finish_all(store, {"model": bytes(1000)})
    items = retention.expired(store, 30)
    listed = [(item.id, size) for item, size in zip(items, retention.bytes_freed(store, items), strict=True)]
    assert listed == [(first, 0), (second, 100), (dataset, 7)]
    assert left_by_retention(open_store()) == {dataset, first, second, new, fresh}, "it is off by default"
    assert left_by_retention(store) == {new, fresh}
    assert quotas.usage(store, project).stored_bytes == 1000


def test_an_alias_keeps_its_chain_and_datasets_and_so_does_a_recent_holder(store, project, dataset):
    proof = ready_dataset(store, project)
    chain = submit_chain(store, project, dataset, "train", "evaluate", "export")
    other = submit(store, project, unrelated := ready_dataset(store, project))
    gate = submit(store, project, proof, "evaluate", parent_id=other, alias="staging")
    finish_all(store)
    aliases.put(store, project, "production", chain[-1])
    wait(store, 99)
    assert left_by_retention(store) == {dataset, *chain, other, unrelated, gate, proof}
    aliases.put(store, project, "production", other)
    assert left_by_retention(store) == {dataset, *chain, other, unrelated, gate, proof}
    wait(store, 31)
    assert left_by_retention(store) == {other, unrelated, gate, proof}


def test_recent_and_unfinished_work_keeps_what_it_used(store, project, dataset):
    grandparent = submit(store, project, ready_dataset(store, project))
    parent = submit(store, project, dataset, parent_id=grandparent)
    baseline = submit(store, project, dataset)
    sweep = submit(store, project, dataset, "sweep")
    claim(store, "light").await_trials([trial := new_job(dataset, parent_id=sweep, trial=0)], 0, 0.0, "Begun.")
    finish_all(store)
    jobs.pause(store, project, sweep)
    base, scored = ready_dataset(store, project), ready_dataset(store, project)
    wait(store, 99)
    version = ready_dataset(store, project, base_id=base)
    evaluation = submit(store, project, scored, "evaluate", parent_id=parent, baseline_id=baseline)
    finish_all(store)
    paused = {dataset, sweep, trial.id}
    assert left_by_retention(store) == {*paused, parent, baseline, evaluation, scored, base, version}
    wait(store, 31)
    assert left_by_retention(store) == paused
    assert datasets.get(store, project, dataset).status == "ready"
