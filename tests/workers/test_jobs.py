"""Jobs over HTTP, on an embedded service in this process with two CPU slots."""

import hashlib
import os
import shutil
import time
from types import SimpleNamespace

import psutil
import pytest

from store import blobs, projects
from store.blobs import Role
from store.errors import Unavailable
from store.settings import Settings
from store.tables import blob_chunks, datasets
from tests.support import records
from tests.support.boxes import detection_set
from tests.support.clouds import lidar_set
from tests.support.motion import skeleton_set
from tests.support.pictures import blob, class_folders
from tests.support.running import (
    ENDLESS,
    ended,
    events_of,
    in_training,
    is_gone,
    job_processes,
    ready_dataset,
    small_spec,
    weights_of,
)
from tests.support.servers import until
from tuneyard import Client
from tuneyard.local.runtime import running
from workers import memory, streaming
from workers.disk import Disk


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("yard")
    settings = Settings(home=folder / "home", data_roots=[folder], cpu_slots=2, threads=1, offline=True)
    with running(settings, worker=True, address=("127.0.0.1", 0)) as parts, Client(parts.server.url, "") as client:
        dataset = ready_dataset(client, class_folders(folder / "pictures"))
        yield SimpleNamespace(folder=folder, store=parts.store, client=client, dataset=dataset)


@pytest.fixture
def client(yard):
    yield yard.client
    for job in yard.client.jobs():
        if not job.finished:
            yard.client.wait(yard.client.cancel(job.id).id)


@pytest.fixture
def train(yard):
    return lambda spec, **fields: yard.client.submit("train", **{"dataset_id": yard.dataset, **fields}, spec=spec).id


@pytest.fixture(scope="module")
def unbroken(yard):
    return weights_of(yard.client, yard.client.submit("train", dataset_id=yard.dataset, spec=small_spec()).id)


def empty_the_cache(yard):
    shutil.rmtree(yard.store.settings.home / "cache", ignore_errors=True)


def damage(yard, owner_id, role):
    with yard.store.db.write() as db:
        id = next(iter(blobs.owned(db, owner_id, role).values())).id
        db.execute(blob_chunks.update().where(blob_chunks.c.blob_id == id).values(data=b"rot"))


def test_a_chain_passes_models_on_through_the_store(yard, client, train):
    steps = [{"action": "export"}, {"action": "evaluate"}]
    trained = ended(client, train(small_spec(20, checkpoint_seconds=600), then=steps))
    exported, evaluated = (ended(client, id) for id in trained.chain)
    empty_the_cache(yard)
    again = ended(client, client.submit("evaluate", parent_id=exported.id).id)

    assert trained.metrics["top1"] == exported.metrics["top1"] == evaluated.metrics["top1"] == again.metrics["top1"]
    assert {"model.onnx", "bundle.zip", "report.json"} <= {artifact.name for artifact in client.artifacts(exported.id)}
    assert trained.resolved_spec["train"]["epochs"] == 20
    assert (trained.progress.fraction, trained.attempt) == (1, 1)
    assert "Epoch 20, step 40 of 40" in client.logs(trained.id)


def test_a_paused_job_frees_its_slot_and_ends_with_the_same_weights(client, train, unbroken):
    id = train(small_spec())
    in_training(client, id)
    client.pause(id)
    until(lambda: client.job(id).status == "paused", "the pause")
    assert job_processes(os.getpid()) == []

    client.resume(id)
    assert weights_of(client, id) == unbroken
    assert any("checkpoint of step" in event.message for event in client.events(id))


def test_a_damaged_checkpoint_costs_time_but_not_the_job(yard, client, train):
    id = train(small_spec(100_000, seed=1, checkpoint_seconds=600))
    in_training(client, id)
    client.pause(id)
    until(lambda: client.job(id).status == "paused", "the pause")
    damage(yard, id, Role.CHECKPOINT)

    client.resume(id)
    in_training(client, id, attempt=2)
    assert events_of(client, id, "checkpoint_damaged")
    assert not any("checkpoint of step" in event.message for event in client.events(id))


def test_a_cancel_ends_even_a_job_that_hangs(client, train):
    id = train(ENDLESS)
    in_training(client, id)
    [process] = job_processes(os.getpid())
    process.suspend()
    client.cancel(id)
    ended(client, id, "cancelled")
    assert is_gone(process) and client.artifacts(id) == []


def test_a_time_limit_fails_the_job(client, train):
    job = ended(client, train(ENDLESS, time_limit_seconds=1), "failed")
    assert job.error.code == "time_limit_exceeded"
    assert (job.finished_at - job.started_at).total_seconds() >= 0.99
    assert job_processes(os.getpid()) == []


def test_a_jobs_own_error_is_final_at_once(client, train):
    job = ended(client, train({"preset": "fast", "model": {"weights": "timm/not-there"}}), "failed")
    assert (job.error.code, job.attempt) == ("weights_unavailable", 1)


def test_a_kill_for_memory_halves_the_batch_and_says_so(client, train, tmp_path, monkeypatch):
    (counter := tmp_path / "memory.events").write_text("oom_kill 0\n")
    monkeypatch.setattr(memory, "COUNTERS", [counter])
    id = train(small_spec())
    in_training(client, id)
    counter.write_text("oom_kill 1\n")
    job_processes(os.getpid())[0].kill()

    ended(client, id)
    assert events_of(client, id, "out_of_memory")
    assert "batches of 12 now run in parts of 6" in events_of(client, id, "batch_halved")[0].message


def test_checks_do_not_wait_behind_training(yard, client, train):
    for id in [train(ENDLESS), train(ENDLESS)]:
        in_training(client, id)
    waiting = train(ENDLESS)
    ready_dataset(client, yard.folder / "pictures")
    assert client.job(waiting).waiting_reason == "Waiting for a CPU slot to be free."


def test_a_job_on_two_devices_gets_both_or_none_and_its_ranks_die_together(client, train):
    small = train(ENDLESS)
    in_training(client, small)
    large = train(small_spec(100_000, devices=2))
    later = train(ENDLESS)
    time.sleep(0.3)  # Time for a wrong claim to show.
    assert client.job(large).waiting_reason == "Waiting for 2 CPU slots to be free."
    assert client.job(later).status == "queued"

    client.cancel(small)
    in_training(client, large)
    assert [device["job_id"] for device in client.workers()[0].devices] == [large, large]
    [process] = job_processes(os.getpid())
    ranks = [child for child in process.children() if "--multiprocessing-fork" in child.cmdline()]
    assert len(ranks) == 2
    ranks[1].kill()
    [crash] = until(lambda: events_of(client, large, "crashed"), "the crash")
    assert "exit status -9" in crash.message
    assert not any(psutil.pid_exists(rank.pid) for rank in ranks)


def test_damaged_bytes_never_reach_a_job(yard, client, train, tmp_path):
    for split, name in [("train", "a"), ("train", "b"), ("val", "a"), ("val", "b")]:
        (tmp_path / split / name).mkdir(parents=True)
        blob((1, 2, 3), split + name).save(tmp_path / split / name / "0.png")
    dataset = ready_dataset(client, tmp_path)
    damage(yard, dataset, Role.FILE)
    empty_the_cache(yard)
    assert ended(client, train(small_spec(1), dataset_id=dataset), "failed").error.code == "corrupt_blob"


def flip_a_bit(path):
    path.write_bytes(path.read_bytes()[:-1] + b"\x83")


def link_elsewhere(path):
    path.symlink_to(path.rename(path.parents[3] / f"{path.parents[2].name}.png"))


@pytest.mark.parametrize("change", [flip_a_bit, lambda path: path.write_bytes(b""), os.unlink, link_elsewhere])
def test_a_file_that_changed_since_its_check_is_noticed_though_it_is_cached(yard, client, train, change, tmp_path):
    folder = class_folders(yard.folder / tmp_path.name)
    ready_dataset(client, folder)  # An upload leaves its files in the cache.
    dataset = client.wait_for_dataset(client.register_dataset(str(folder), "classification").id)
    change(folder / "train" / "red" / "3.png")
    job = ended(client, train(small_spec(1), dataset_id=dataset.id), "failed")
    assert job.error.code == "dataset_changed" and job.error.message.startswith("train/red/3.png ")


def test_a_job_waits_while_its_datasets_folder_is_an_empty_mount_point(yard, client, train, tmp_path):
    folder = class_folders(yard.folder / tmp_path.name)
    dataset = client.wait_for_dataset(client.register_dataset(str(folder), "classification").id)
    away = folder.rename(tmp_path / "away")
    folder.mkdir()
    id = train(small_spec(1), dataset_id=dataset.id)
    until(lambda: "is not mounted" in (client.job(id).waiting_reason or ""), "the reason")
    away.replace(folder)
    ended(client, id)


def test_a_folder_trains_like_its_archive_even_if_its_files_were_touched(yard, client, train, unbroken):
    dataset = client.register_dataset("pictures", "classification")
    client.wait_for_dataset(dataset.id)
    (yard.folder / "pictures" / "train" / "red" / "3.png").touch()
    empty_the_cache(yard)
    assert weights_of(client, train(small_spec(), dataset_id=dataset.id)) == unbroken


def shrink_the_cache(yard, monkeypatch):
    """To 16 blocks. Skeletons and point clouds, unlike pictures, are then read from their files at every step."""
    monkeypatch.setattr(yard.store, "settings", yard.store.settings.model_copy(update={"cache_bytes": 16 * 4096}))
    empty_the_cache(yard)


def test_a_streamed_job_outlasts_a_store_that_goes_away_and_ends_with_the_same_weights(
    yard, client, train, monkeypatch, tmp_path
):
    home, backend, on_disk = yard.store.settings.home, yard.store.backends.for_writing, []

    def away_after_the_first_step(locations, get_small=backend.get_small):
        on_disk.append(len(list(home.glob("work/*/*/files/*/*"))))
        if any(home.glob("work/*/*/checkpoints/*")):
            raise Unavailable("The blob store can't be reached.")
        return get_small(locations)

    dataset = client.upload_dataset(skeleton_set(tmp_path), "skeleton").id
    expected = weights_of(client, train(small_spec(2), dataset_id=dataset))
    shrink_the_cache(yard, monkeypatch)
    with monkeypatch.context() as outage:
        outage.setattr(streaming, "_PATIENCE_SECONDS", 1)
        outage.setattr(backend, "get_small", away_after_the_first_step)
        job = train(small_spec(2), dataset_id=dataset)
        until(lambda: "could not be fetched" in (client.job(job).waiting_reason or ""), "the job to wait")
    assert weights_of(client, job) == expected
    assert events_of(client, job, "streaming") and events_of(client, job, "resumed")
    assert 0 < max(on_disk) <= 4  # Of 44.


def test_a_streamed_folder_is_checked_against_its_hashes_all_through_the_job(yard, client, train, monkeypatch):
    folder = lidar_set(yard.folder / "clouds")
    spec = {"preset": "tiny", "data": {"workers": 1}, "train": {"epochs": 1000}}
    shrink_the_cache(yard, monkeypatch)
    in_training(client, job := train(spec, dataset_id=client.register_dataset(str(folder), "lidar").id))
    for path in folder.rglob("*.bin"):
        flip_a_bit(path)
    error = ended(client, job, "failed").error
    assert error.code == "dataset_changed" and ".bin has changed" in error.message


def test_a_job_waits_for_room_on_the_disk_and_streams_within_what_there_is(yard, client, train, monkeypatch):
    """The dataset's 33 files take a block each, and a job needs 32 MiB besides."""
    monkeypatch.setattr(Disk, "free", 2**25)
    job = train(small_spec(1))
    until(lambda: "It needs 32 MiB free" in (client.job(job).waiting_reason or ""), "the job to wait", 30)
    monkeypatch.setattr(Disk, "free", 2**25 + 40 * 4096)
    assert events_of(client, ended(client, job).id, "streaming")


def test_a_job_that_lacks_room_does_not_hold_up_smaller_ones_on_its_dataset(yard, client, train, monkeypatch):
    """Only a conversion needs room for the whole dataset."""
    monkeypatch.setattr(Disk, "free", 2**30)
    dataset = ready_dataset(client, yard.folder / "pictures")
    with yard.store.db.write() as db:
        db.execute(datasets.update().where(datasets.c.id == dataset).values(size=2**31))
    large = records.submit(yard.store, projects.ensure(yard.store, "default").id, dataset, "convert", pipeline=None)
    until(lambda: "MiB free" in (client.job(large).waiting_reason or ""), "the conversion to wait", 30)
    small = train(small_spec(1), dataset_id=dataset)
    until(lambda: client.job(small).attempt, "the training to start", 30)


def test_deleting_a_dataset_and_its_job_removes_the_workers_copies_that_no_other_has(yard, client, train, tmp_path):
    def cached():
        return {path for path in (yard.store.settings.home / "cache").rglob("*") if path.is_file()}

    spec = {"preset": "tiny", "train": {"head_epochs": 1, "epochs": 1}}
    empty_the_cache(yard)
    ended(client, train(spec))
    before = cached()
    blob((9, 9, 9), "secret").save(secret := class_folders(tmp_path) / "train" / "red" / "secret.png")
    job = ended(client, train(spec, dataset_id=(dataset := ready_dataset(client, tmp_path))))
    prefix = hashlib.sha256(secret.read_bytes()).hexdigest()[:16]
    assert {path.parts[-3] for path in cached() if prefix in path.name} == {"files", "pictures", "features"}

    client.delete_job(job.id)
    client.delete_dataset(dataset)
    until(lambda: cached() <= before, "the worker to remove its copies")
    assert cached() == before


def test_a_dataset_without_a_task_gets_one_with_its_options_and_so_does_its_version(client, yard):
    folder = detection_set(yard.folder / "boxes")
    first = client.upload_dataset(folder, options={"val_fraction": 0.3})
    version = client.upload_dataset(folder, base_id=first.id)
    misspelt = client.upload_dataset(folder, options={"keep_negative": False})
    assert (first.task, first.options) == (None, {"val_fraction": 0.3})
    for dataset in map(client.wait_for_dataset, (first.id, version.id)):
        assert (dataset.status, dataset.task) == ("ready", "detection")
        assert (dataset.options["val_fraction"], dataset.options["keep_negatives"]) == (0.3, True)
    error = client.wait_for_dataset(misspelt.id).error
    assert error.code == "bad_options"
    assert "options.keep_negative: Unknown key. Did you mean 'options.keep_negatives'?" in error.message


def test_a_job_that_presumed_another_task_than_was_recognised_fails(client, yard):
    dataset = client.upload_dataset(yard.folder / "pictures")
    # Straight into the store, since the API would refuse it if the check had already ended.
    job = records.submit(yard.store, projects.ensure(yard.store, projects.DEFAULT).id, dataset.id, pipeline="fcos")
    assert client.wait(job).error.code == "wrong_task"
