"""Stored files, in the database, in a folder and on S3."""

import hashlib
import random
import shutil
import tracemalloc
from pathlib import Path

import httpx
import pytest

from store import blobs, outputs, tables
from store.blobs import CHUNK_BYTES, Role, Upload
from store.errors import CorruptBlob, StorageFull, StoreMissing, Unavailable
from tests.support.records import claim, collect_garbage, files_of, go_back, rows, stage, submit
from tests.support.servers import Receiver

CONTENT = random.Random(0).randbytes(2 * CHUNK_BYTES + 1000)


class InDatabase:
    """Each of these reaches the stored bytes behind the store's back."""

    url = None

    def __init__(self, store):
        self.store = store

    def exists(self, blob):
        return any(row.blob_id == blob.id for row in rows(self.store, tables.blob_chunks))

    def overwrite(self, blob, content):
        pieces = enumerate(content[start : start + CHUNK_BYTES] for start in range(0, len(content), CHUNK_BYTES))
        with self.store.db.write() as db:
            db.execute(tables.blob_chunks.delete().where(tables.blob_chunks.c.blob_id == blob.id))
            for number, data in pieces:
                db.execute(tables.blob_chunks.insert(), {"blob_id": blob.id, "number": number, "data": data})

    def remove(self, blob):
        self.overwrite(blob, b"")


class InFolder:
    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()

    def exists(self, blob):
        return (self.folder / key(blob)).exists()

    def overwrite(self, blob, content):
        (self.folder / key(blob)).write_bytes(content)

    def remove(self, blob):
        (self.folder / key(blob)).unlink()


class InS3:
    def __init__(self, server):
        self.url = server.url()
        self.prefix = self.url.replace("s3:/", f"http://127.0.0.1:{server.port}")

    def request(self, method, blob, content=None):
        return httpx.request(method, f"{self.prefix}/{key(blob)}", content=content, timeout=120, trust_env=False)

    def exists(self, blob):
        return self.request("HEAD", blob).status_code == 200

    def overwrite(self, blob, content):
        self.request("PUT", blob, content).raise_for_status()

    def remove(self, blob):
        self.request("DELETE", blob).raise_for_status()


def key(blob):
    return f"{blob.project_id}/{blob.id[:2]}/{blob.id}"


@pytest.fixture
def in_s3(s3, monkeypatch):
    for name, value in s3.environment().items():
        monkeypatch.setenv(name, value)
    return InS3(s3)


@pytest.fixture
def in_folder(tmp_path):
    return InFolder(tmp_path / "blobs 100% é")


@pytest.fixture
def in_database(store):
    return InDatabase(store)


@pytest.fixture
def place(request):
    return request.getfixturevalue(f"in_{request.param}")


@pytest.fixture
def placed(open_store, place):
    """A store that writes to the place."""
    return open_store(blob_url=place.url, blob_grace_seconds=0)


PLACES = [("sqlite", "database"), ("postgres", "database"), ("sqlite", "folder"), ("postgres", "s3")]
everywhere = pytest.mark.parametrize(("settings", "place"), PLACES, indirect=True)
on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def publish(store, project, dataset, content):
    id = submit(store, project, dataset)
    attempt = claim(store)
    stage(attempt, {"file": content})
    attempt.succeed({})
    return outputs.artifact(store, project, id, "file")


def read(store, blob, *bounds):
    return b"".join(blobs.read(store, blob, *bounds))


@everywhere
def test_what_was_written_is_read_back_whole_and_by_range(placed, place, project, dataset):
    for content in (b"", b"x", CONTENT[:CHUNK_BYTES], CONTENT):
        blob = publish(placed, project, dataset, content)
        assert (blob.size, blob.sha256) == (len(content), hashlib.sha256(content).hexdigest())
        assert read(placed, blob) == content
    assert place.exists(blob)
    edge, end = CHUNK_BYTES, len(CONTENT)
    for start, stop in ((0, 1), (edge - 1, edge + 1), (edge, 2 * edge), (5, 5), (end - 1, end + 99), (end, end)):
        assert read(placed, blob, start, stop) == CONTENT[start:stop]


@everywhere
def test_a_large_file_is_never_held_in_memory(placed, project):
    tracemalloc.start()
    try:
        with Upload(placed, project) as upload:
            for _ in range(16):
                upload.write(CONTENT)
            size = sum(map(len, blobs.read(placed, upload.finish())))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert size == 16 * len(CONTENT)
    s3_part = 16 * 2**20 if (placed.settings.blob_url or "").startswith("s3:") else 0  # A part is sent whole.
    assert peak < size / 2 + s3_part


@everywhere
def test_small_files_travel_together_and_are_checked(placed, place, project, dataset):
    contents = [b"", *(f"picture {n}".encode() for n in range(20))]
    written = blobs.write_small(placed, project, contents)
    submit(placed, project, dataset)
    claim(placed).keep(Role.STAGED, {blob.sha256: blob for blob in written})
    assert [data for _, data in blobs.read_small(placed, written)] == contents
    place.overwrite(written[1], b"picture X")
    place.remove(written[2])
    for blob in written[1:3]:
        with pytest.raises(CorruptBlob):
            list(blobs.read_small(placed, [blob]))


@everywhere
def test_damage_is_noticed_before_a_wrong_byte_is_given_out(placed, place, project, dataset):
    blob = publish(placed, project, dataset, CONTENT)
    flipped = bytearray(CONTENT)
    flipped[CHUNK_BYTES + 7] ^= 1
    for damaged in (bytes(flipped), CONTENT[:CHUNK_BYTES], CONTENT[: CHUNK_BYTES + 9], None):
        place.overwrite(blob, damaged) if damaged else place.remove(blob)
        given = bytearray()
        with pytest.raises(CorruptBlob, match=blob.sha256):
            for chunk in blobs.read(placed, blob):
                given += chunk
        assert given == (CONTENT[:CHUNK_BYTES] if damaged else b"")
        with pytest.raises(CorruptBlob):
            read(placed, blob, CHUNK_BYTES + 1, CHUNK_BYTES + 2)
    assert read(placed, publish(placed, project, dataset, CONTENT)) == CONTENT, "sending it again must store it anew"


@everywhere
def test_the_bytes_of_an_abandoned_or_released_file_are_deleted(placed, place, project, dataset):
    with Upload(placed, project) as upload:
        upload.write(CONTENT)
        abandoned = upload.finish()
    with Upload(placed, project) as unfinished:
        unfinished.write(CONTENT)
    kept = publish(placed, project, dataset, b"kept")
    submit(placed, project, dataset)
    attempt = claim(placed)
    [released] = blobs.write_small(placed, project, [b"released"])
    attempt.keep(Role.STAGED, {"file": released})
    attempt.fail("bad", "It failed.")
    assert place.exists(abandoned) and place.exists(released)
    collect_garbage(placed)
    assert [place.exists(blob) for blob in (abandoned, released, kept)] == [False, False, True]
    assert rows(placed, tables.loose_blobs) == []


def test_content_that_passes_its_checksums_must_still_match_its_hash(store, project, dataset):
    blob = publish(store, project, dataset, b"content")
    with pytest.raises(CorruptBlob):
        next(blobs.read(store, blobs.Blob(**{**vars(blob), "sha256": "0" * 64})))


def test_equal_content_is_stored_once_for_each_project(store, project, other_project, dataset):
    first, second = (publish(store, project, dataset, b"same") for _ in range(2))
    assert first.id == second.id
    with store.db.write() as db:
        assert blobs.find(db, other_project, [first.sha256], None) == {}


def test_two_writers_of_the_same_content_end_with_one_copy(store, project, dataset):
    copies = blobs.write_small(store, project, [b"same", b"same"])
    for copy in copies:
        id = submit(store, project, dataset)
        claim(store).keep(Role.STAGED, {"file": copy})
    collect_garbage(store)
    assert [row.data for row in rows(store, tables.blob_chunks)].count(b"same") == 1
    assert files_of(store, id, Role.STAGED) == {"file": b"same"}


def test_an_upload_that_stalled_past_its_hold_cannot_be_kept(store, project, dataset):
    submit(store, project, dataset)
    [blob] = blobs.write_small(store, project, [b"slow"])
    go_back(store, tables.loose_blobs.c.delete_at, blobs.LOOSE_SECONDS)
    with pytest.raises(Unavailable, match="Send it again"):
        claim(store).keep(Role.STAGED, {"file": blob})


@on_sqlite
def test_setting_a_blob_store_later_strands_nothing(open_store, store, project, dataset, in_folder):
    old = publish(store, project, dataset, b"old")
    moved = open_store(blob_url=in_folder.url)
    new = publish(moved, project, dataset, b"new")
    assert (read(moved, old), read(moved, new)) == (b"old", b"new")
    with pytest.raises(StoreMissing, match="TUNEYARD_BLOB_URL"):
        read(store, new)


@on_sqlite
def test_a_folder_can_be_copied_to_s3(open_store, project, dataset, in_folder, in_s3):
    blob = publish(open_store(blob_url=in_folder.url), project, dataset, CONTENT)
    for file in filter(Path.is_file, in_folder.folder.rglob("*")):
        address = f"{in_s3.prefix}/{file.relative_to(in_folder.folder)}"
        httpx.put(address, content=file.read_bytes(), timeout=120, trust_env=False).raise_for_status()
    shutil.rmtree(in_folder.folder)
    assert read(open_store(blob_url=in_s3.url), blob) == CONTENT


@on_sqlite
def test_an_s3_outage_is_not_taken_for_damage(open_store, project, dataset, in_s3, monkeypatch):
    blob = publish(open_store(blob_url=in_s3.url), project, dataset, b"content")
    with Receiver(503) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        cut_off = open_store(blob_url=in_s3.url)
        with pytest.raises(Unavailable):
            read(cut_off, blob)
    assert not any(row.damaged for row in rows(cut_off, tables.blobs))


@on_sqlite
def test_a_full_folder_is_named_as_such(open_store, project, in_folder):
    with Upload(open_store(blob_url=in_folder.url), project) as upload:
        [file] = in_folder.folder.glob("*/*/*")
        file.unlink()
        file.symlink_to("/dev/full")
        with pytest.raises(StorageFull, match="add space"):
            upload.write(CONTENT)
