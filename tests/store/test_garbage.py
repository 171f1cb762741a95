"""Freeing space, and never what something still uses."""

import hashlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from store import blobs, datasets, garbage, jobs, outputs, tables
from store.blobs import Role, Upload
from store.errors import LeaseLost, NotFound
from tests.support.records import claim, collect_garbage, files_of, go_back, rows, stage, submit, upload_dataset


@pytest.fixture
def store(open_store):
    return open_store(blob_grace_seconds=0)


def stored(store):
    return sorted(row.data for row in rows(store, tables.blob_chunks))


def checked_dataset(store, project, files, **facts):
    id = upload_dataset(store, project).id
    check = claim(store, "light")
    check.keep(Role.FILE, {blob.sha256: blob for blob in blobs.write_small(store, project, files)})
    stage(check, {"manifest": b"manifest"})
    check.finish_check([], **facts)
    return id


def test_deleting_a_dataset_frees_only_the_files_that_no_other_has(store, project):
    many = [str(number).encode() for number in range(1100)]
    first = checked_dataset(store, project, [b"shared", *many])
    second = checked_dataset(store, project, [b"shared", b"own"])
    datasets.delete(store, project, first)
    collect_garbage(store)
    assert stored(store) == [b"manifest", b"own", b"shared"]
    datasets.delete(store, project, second)
    collect_garbage(store)
    left = [table.name for table in tables.metadata.sorted_tables if rows(store, table)]
    assert left == ["projects"]


def test_an_invalid_dataset_keeps_no_files(store, project):
    checked_dataset(store, project, [b"picture"], error={"code": "no_samples", "message": "Too few."})
    collect_garbage(store)
    assert stored(store) == []


def test_deleting_a_dataset_ends_its_check_and_frees_what_that_had_stored(store, project):
    id = upload_dataset(store, project).id
    check = claim(store, "light")
    stage(check, {"hash": b"picture"}, Role.FILE)
    stage(check, {"manifest": b"manifest"})
    datasets.delete(store, project, id)
    with pytest.raises(LeaseLost):
        stage(check, {"later": b"another"}, Role.FILE)
    collect_garbage(store)
    assert stored(store) == []


def test_a_download_can_finish_within_the_grace_period(open_store, project, dataset):
    store = open_store(blob_grace_seconds=3600)
    id = submit(store, project, dataset)
    attempt = claim(store)
    stage(attempt, {"model": b"weights"})
    attempt.succeed({})
    blob = outputs.artifact(store, project, id, "model")
    jobs.delete(store, project, id)
    collect_garbage(store)
    assert list(blobs.read(store, blob)) == [b"weights"]
    go_back(store, tables.blobs.c.review_at, 3600)
    collect_garbage(store)
    with pytest.raises(NotFound, match="deleted while"):
        list(blobs.read(store, blob))


def test_an_upload_is_safe_while_it_arrives_and_freed_if_its_process_dies(store, project):
    Upload(store, project).write(bytes(blobs.CHUNK_BYTES))
    collect_garbage(store)
    assert len(stored(store)) == 1
    go_back(store, tables.loose_blobs.c.delete_at, blobs.LOOSE_SECONDS)
    collect_garbage(store)
    assert stored(store) == []


@pytest.mark.parametrize("settings", ["postgres"], indirect=True)
def test_the_collector_spares_a_blob_between_its_being_found_and_referred_to(store, project):
    datasets.delete(store, project, upload_dataset(store, project, b"wanted").id)
    with store.db.write() as db:
        [id] = blobs.find(db, project, [hashlib.sha256(b"wanted").hexdigest()], None).values()
        collect_garbage(store)
        blobs.refer(db, "owner", Role.FILE, {"file": id})
    collect_garbage(store)
    assert files_of(store, "owner", Role.FILE) == {"file": b"wanted"}


def test_collectors_never_take_what_running_jobs_drop_and_pick_up_again(open_store, store, project, dataset):
    done = threading.Event()

    def collect(collector):
        while not done.wait(0.002):
            garbage.collect(collector)

    def train(attempt):
        chance = random.Random(attempt.job.seq)
        for _ in range(25):
            state = {"latest": chance.choice([b"one", b"two", b"three"])}
            stage(attempt, state)
            attempt.commit_checkpoint()
            assert files_of(attempt.store, attempt.job.id, Role.CHECKPOINT) == state
        attempt.succeed({})

    for _ in range(2):
        submit(store, project, dataset)
    stores = [open_store(blob_grace_seconds=0) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        collectors = pool.map(collect, stores[:2])
        try:
            list(pool.map(train, map(claim, stores[2:])))
        finally:
            done.set()
        list(collectors)
    collect_garbage(store)
    assert stored(store) == []


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_sqlite_gives_freed_space_back_to_the_disk(store, project):
    def size():
        with store.db.read() as db:
            db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
        return (store.settings.home / "tuneyard.db").stat().st_size / 2**20

    id = upload_dataset(store, project, bytes(64 * 2**20)).id
    assert size() > 64
    datasets.delete(store, project, id)
    collect_garbage(store)
    assert size() < 34
