"""Which job a slot gets, and what the others are told."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from store import datasets, fleet, jobs, reconciler, stats, tables
from tests.support.records import announce, claim, go_back, ready_dataset, submit, upload_dataset


def drain(store, *args, **kwargs):
    return [attempt.job.id for attempt in iter(lambda: claim(store, *args, **kwargs), None)]


def reason(store, project, id):
    return jobs.get(store, project, id).waiting_reason


def test_jobs_go_by_priority_and_then_by_age_across_queues(store, project, dataset):
    wanted = [(0, "cpu"), (5, "auto"), (-1, "cpu"), (5, "cpu"), (0, "auto")]
    ids = [submit(store, project, dataset, priority=priority, device=device) for priority, device in wanted]
    assert drain(store) == [ids[1], ids[3], ids[0], ids[4], ids[2]]


def test_a_projects_long_queue_does_not_hold_up_anothers_single_job(store, project, other_project, dataset):
    theirs = ready_dataset(store, other_project)
    many = [submit(store, project, dataset) for _ in range(25)]
    first = claim(store)
    single = submit(store, other_project, theirs)
    first.succeed({})
    assert drain(store) == [single, *many[1:]]


def test_projects_that_hold_nothing_take_turns(store, project, other_project, dataset):
    theirs = ready_dataset(store, other_project)
    ours = [submit(store, project, dataset) for _ in range(3)]
    others = [submit(store, other_project, theirs) for _ in range(2)]
    started = []
    while attempt := claim(store):
        started.append(attempt.job.id)
        attempt.succeed({})
    assert started == [ours[0], others[0], ours[1], others[1], ours[2]]


def test_one_projects_stream_of_checks_cannot_starve_anothers(store, project, other_project, dataset):
    submit(store, project, dataset)
    claim(store).succeed({})
    checks = [upload_dataset(store, id).id for id in (other_project, project, other_project)]
    started = []
    while attempt := claim(store, "light"):
        started.append(attempt.job.id)
        attempt.finish_check([])
    assert started == checks


def test_the_project_with_the_fewest_devices_goes_first_unless_outranked(store, project, other_project, dataset):
    theirs = ready_dataset(store, other_project)
    submit(store, project, dataset, devices=3)
    claim(store, free=3)
    later = submit(store, project, dataset)
    others = [submit(store, other_project, theirs) for _ in range(4)]
    assert [claim(store).job.id for _ in range(2)] == others[:2]
    urgent = submit(store, project, dataset, priority=1)
    # They hold 4 and 2 devices. At 4 and 4, the first project was served longer ago.
    assert drain(store) == [urgent, others[2], others[3], later]


def test_an_export_does_not_cost_its_project_a_turn_at_the_gpus(store, project, other_project, dataset, models):
    theirs = ready_dataset(store, other_project)
    submit(store, other_project, theirs)
    claim(store, "cuda").succeed({})
    submit(store, project, dataset, "export", parent_id=models["train"])
    assert claim(store, "host")
    second, first = submit(store, other_project, theirs), submit(store, project, dataset)
    assert drain(store, "cuda") == [first, second]


def test_only_a_worker_with_the_services_key_gets_the_job(open_store, store, project, dataset):
    key, other = "a" * 64, "b" * 64
    id = submit(open_store(encryption_key=key), project, dataset)
    for lacking in (store, open_store(encryption_key=other)):
        announce(lacking, cpu=1)
        assert claim(lacking) is None
        assert reason(store, project, id).startswith("Worker worker can't run it. Its TUNEYARD_ENCRYPTION_KEY lacks")
    assert drain(open_store(encryption_key=f"{other},{key}")) == [id]


def test_a_worker_passes_over_the_jobs_and_datasets_that_it_holds(store, project, dataset):
    large = ready_dataset(store, project)
    first, second, third = (submit(store, project, id) for id in (large, dataset, dataset))
    announce(store, cpu=1, said={"holds": {large: "No room.", second: "No key."}})
    assert drain(store, holds=[large, second]) == [third]
    assert [reason(store, project, id).rpartition(". ")[2] for id in (first, second)] == ["No room.", "No key."]
    assert drain(store, worker="other") == [first, second]


def test_each_kind_of_slot_takes_only_its_own_work(store, project, dataset):
    cuda, cpu = (submit(store, project, dataset, device=device) for device in ("cuda", "cpu"))
    check = upload_dataset(store, project).id
    anywhere = submit(store, project, dataset)
    assert drain(store, "light") == [check]
    assert drain(store, "cuda") == [cuda, anywhere]
    assert drain(store, "cpu") == [cpu]


def test_a_job_that_may_run_anywhere_waits_for_a_gpu_while_the_cluster_has_enough(store, project, dataset):
    announce(store, "gpu", cuda=1)
    small, large = (submit(store, project, dataset, devices=devices) for devices in (1, 2))
    assert drain(store, free=2) == [large]
    announce(store, "gpu", cuda=1, stopping=True)
    assert drain(store, free=2) == [small]


@pytest.fixture
def models(store, project, dataset):
    """The ids of a training and of its export, which have both succeeded."""
    trained = submit(store, project, dataset)
    exported = submit(store, project, dataset, "export", parent_id=trained)
    for _ in range(2):
        claim(store).succeed({})
    return {"train": trained, "export": exported}


@pytest.mark.parametrize(
    ("action", "parent", "baseline", "kind"),
    [
        ("export", "train", None, "host"),
        ("convert", None, None, "host"),
        ("infer", "export", None, "host"),
        ("evaluate", "export", None, "host"),
        ("evaluate", "export", "export", "host"),
        ("evaluate", "export", "train", "cuda"),
        ("evaluate", "train", "export", "cuda"),
        ("infer", "train", None, "cuda"),
        ("prune", "train", None, "cuda"),
        ("train", None, None, "cuda"),
    ],
)
def test_only_a_job_that_uses_a_gpu_holds_one(store, project, dataset, models, action, parent, baseline, kind):
    links = {"parent_id": models.get(parent), "baseline_id": models.get(baseline)}
    ids = [submit(store, project, dataset, action, device=device, **links) for device in ("auto", "cuda")]
    assert drain(store, {"host": "cuda", "cuda": "host"}[kind]) == []
    assert drain(store, kind) == ids


@pytest.mark.parametrize(
    ("device", "cluster", "kind"), [("auto", "cuda", "cuda"), ("auto", "cpu", "cpu"), ("cpu", "cuda", "host")]
)
def test_a_file_for_tensorrt_is_run_on_a_gpu_if_there_is_one(store, project, dataset, models, device, cluster, kind):
    announce(store, **{cluster: 1})
    parent = models["train"]
    for action, spec in (("export", {"target": "tensorrt"}), ("infer", {})):
        parent = submit(store, project, dataset, action, parent_id=parent, spec=spec, device=device)
        assert claim(store, "cuda" if kind == "host" else "host") is None
        claim(store, kind).succeed({})


def test_an_export_takes_a_host_slot_or_a_cpu_slot_whichever_is_free(store, project, dataset, models):
    first, second, third = (submit(store, project, dataset, "export", parent_id=models["train"]) for _ in range(3))
    announce(store, light=1)
    assert reason(store, project, first).startswith("No worker has a CPU slot or a host slot.")
    announce(store, cuda=1, host=1)
    assert claim(store, "host").job.id == first
    assert reason(store, project, second) == "Waiting for a host slot to be free."
    announce(store, "other", cpu=1)
    assert reason(store, project, second).startswith("Waiting for its turn")
    assert claim(store, worker="other").job.id == second
    assert reason(store, project, third) == "Waiting for a CPU slot or a host slot to be free."


def test_an_export_that_release_0_1_queued_for_a_gpu_runs(store, project, dataset, models):
    id = submit(store, project, dataset, "export", parent_id=models["train"], device="cuda")
    with store.db.write() as db:
        db.execute(tables.jobs.update().where(tables.jobs.c.id == id).values(queue="cuda"))
    announce(store, cpu=1)
    assert reason(store, project, id) == "No worker has a GPU."
    assert drain(store, "cuda") == [id]


def test_workers_that_claim_together_get_each_job_once(open_store, store, project, dataset):
    ids = [submit(store, project, dataset) for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda name: drain(open_store(), worker=name), "abcd")
    assert sorted(id for some in taken for id in some) == sorted(ids)


def test_a_job_that_no_worker_could_hold_blocks_nothing(store, project, dataset):
    submit(store, project, dataset, devices=8, priority=9)
    small = submit(store, project, dataset)
    assert drain(store, free=1, total=4) == [small]


def test_a_stream_of_small_jobs_cannot_starve_a_large_one(store, project, dataset):
    for _ in range(4):
        submit(store, project, dataset)
    running = [claim(store, free=free, total=4) for free in (4, 3, 2, 1)]
    large = submit(store, project, dataset, devices=4)
    started = []
    for free, attempt in enumerate(running, start=1):
        submit(store, project, dataset)
        attempt.succeed({})
        started.append(claim(store, free=free, total=4))
    assert started[:3] == [None] * 3
    assert (started[3].job.id, started[3].job.slots) == (large, ["cpu:0", "cpu:1", "cpu:2", "cpu:3"])


def test_only_one_worker_holds_back_and_any_may_take_the_large_job(store, project, dataset):
    large, small = (submit(store, project, dataset, devices=devices) for devices in (2, 1))
    assert claim(store, total=2, worker="a") is None
    assert claim(store, total=2, worker="b").job.id == small
    assert claim(store, free=2, worker="c").job.id == large


def test_another_worker_holds_back_when_the_first_has_gone(store, project, dataset):
    submit(store, project, dataset, devices=2)
    submit(store, project, dataset)
    assert claim(store, total=2, worker="a") is None
    reconciler.retire(store, "a")
    assert claim(store, total=2, worker="b") is None


def test_a_worker_with_a_full_disk_holds_nothing_back_and_is_the_reason_given(store, project, dataset):
    large = submit(store, project, dataset, devices=2)
    submit(store, project, dataset)
    assert claim(store, total=2, worker="a") is None
    announce(store, "a", cpu=2, said={"fault": "Its disk is full."})
    announce(store, "small", cpu=1)
    assert reason(store, project, large) == "Worker a can't run it. Its disk is full."
    assert claim(store, total=2, worker="b") is None


def test_a_job_that_began_on_a_gpu_waits_for_one_while_its_worker_restarts(store, project, dataset):
    id = submit(store, project, dataset)
    claim(store, "cuda").hand_back("handed_back", "The worker stopped.")
    assert drain(store, "cpu") == []
    assert drain(store, "cuda") == [id]


def test_slots_that_are_held_back_go_to_a_higher_priority_or_after_a_cancel(store, project, dataset):
    large, small = (submit(store, project, dataset, devices=devices) for devices in (2, 1))
    assert claim(store, total=2) is None
    urgent = submit(store, project, dataset, priority=1)
    assert drain(store, total=2) == [urgent]
    jobs.cancel(store, project, large)
    assert drain(store, total=2) == [small]


def test_a_project_at_its_limit_holds_up_neither_others_nor_its_own_checks(open_store, project, other_project, dataset):
    store = open_store(max_running_jobs=1)
    announce(store, cpu=4)
    theirs = ready_dataset(store, other_project)
    upload_dataset(store, project)
    assert claim(store, "light")
    first, second = (submit(store, project, dataset) for _ in range(2))
    other = submit(store, other_project, theirs)
    attempt = claim(store)
    assert (attempt.job.id, drain(store)) == (first, [other])
    assert reason(store, project, second) == "The project is at its limit of running jobs, which is 1."
    check = upload_dataset(store, project).id
    assert drain(store, "light") == [check]
    attempt.succeed({})
    assert drain(store) == [second]


def test_workers_that_claim_together_keep_to_a_projects_limit(open_store, store, project, dataset):
    for _ in range(8):
        submit(store, project, dataset)
    with ThreadPoolExecutor(4) as pool:
        taken = pool.map(lambda name: drain(open_store(max_running_jobs=3), worker=name), "abcd")
    assert sum(map(len, taken)) == 3


def test_a_projects_own_small_jobs_cannot_take_the_place_of_its_large_one(open_store, project, dataset):
    store = open_store(max_running_jobs=1)
    announce(store, "wide", cpu=2)
    large, small = (submit(store, project, dataset, devices=devices) for devices in (2, 1))
    assert claim(store, total=2, worker="wide") is None
    assert claim(store, worker="narrow") is None
    assert reason(store, project, small).endswith(f"its last place is kept for job {large}.")
    assert claim(store, free=2, worker="wide").job.id == large


def test_the_waiting_reason_follows_the_cluster(store, project, dataset):
    pair = submit(store, project, dataset, device="cuda", devices=2)
    assert reason(store, project, pair).startswith("No worker is running.")
    announce(store, "a", cuda=1, cpu=2)
    announce(store, "b", cuda=1)
    assert reason(store, project, pair) == "No worker has 2 GPUs."
    submit(store, project, dataset, device="cuda", priority=1)
    announce(store, "c", cuda=2)
    single = claim(store, "cuda", free=2, worker="c")
    assert reason(store, project, pair) == "Waiting for 2 GPUs to be free."
    single.succeed({})
    assert reason(store, project, pair).startswith("Waiting for its turn")
    go_back(store, tables.workers.c.lease_until, 3600, "c")
    assert reason(store, project, pair) == "No worker has 2 GPUs."
    assert jobs.pause(store, project, pair).waiting_reason is None


def test_the_waiting_reason_names_the_kind_of_slot_that_is_missing(store, project, dataset):
    announce(store, cpu=1)
    assert reason(store, project, submit(store, project, dataset, device="cuda")) == "No worker has a GPU."
    assert reason(store, project, submit(store, project, dataset, devices=3)).startswith(
        "No worker has 3 GPUs or 3 CPU slots."
    )
    check = datasets.get(store, project, upload_dataset(store, project).id)
    assert check.waiting_reason == "No worker has a slot for dataset checks and sweeps."


def test_only_a_jobs_own_project_sees_its_id_on_a_worker(store, project, other_project, dataset):
    announce(store, cpu=2)
    id = submit(store, project, dataset)
    claim(store)
    for viewer, seen in ((project, id), (other_project, None), (None, None)):
        [worker] = fleet.list_workers(store, viewer)
        assert [(slot.busy, slot.job_id) for slot in worker.slots] == [(True, seen), (False, None)]


def test_the_totals_count_what_is_there(store, project, dataset):
    announce(store, cpu=2, light=1)
    running = submit(store, project, dataset)
    claim(store).hand_back("crashed", "Killed.", crashed=True)
    claim(store)
    submit(store, project, dataset, "export", parent_id=running)
    go_back(store, tables.jobs.c.created_at, 10_000, submit(store, project, dataset, device="cuda"))
    totals = stats.gather(store)
    assert totals.jobs == {"queued": 2, "running": 1, "paused": 0, "succeeded": 0, "failed": 0, "cancelled": 0}
    assert totals.ready_jobs == {"auto": 0, "cpu": 0, "cuda": 1, "host": 0, "light": 0}
    assert (totals.slots, totals.busy_slots["cpu"]) == ({"cpu": 2, "cuda": 0, "host": 0, "light": 1}, 1)
    assert (totals.job_crashes, totals.workers, totals.datasets["ready"]) == (1, 1, 1)
    assert totals.blob_bytes == len(b"an archive")
    assert 10_000 <= totals.oldest_ready_job_seconds < 11_000
