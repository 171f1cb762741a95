import base64
import random

import pytest
import sqlalchemy as sa
from pydantic import ValidationError

from store import blobs, tables
from store.blobs import CHUNK_BYTES, Role
from store.errors import CorruptBlob, WrongKey
from store.settings import Settings
from tests.support.records import claim, files_of, rows, stage, submit

KEY, NEWER = base64.b64encode(bytes(range(32))).decode(), "ab" * 32
MODEL = random.Random(0).randbytes(2 * CHUNK_BYTES + 1000)


def stored(store, project, dataset, **files):
    id = submit(store, project, dataset)
    stage(attempt := claim(store), files)
    attempt.succeed({})
    with store.db.read() as db:
        return id, blobs.owned(db, id, Role.ARTIFACT)


@pytest.mark.parametrize("in_folder", [False, True])
def test_any_range_comes_back_and_none_of_it_is_stored(open_store, project, dataset, tmp_path, in_folder):
    store = open_store(encryption_key=KEY, blob_url=str(tmp_path / "blobs") if in_folder else None)
    _, found = stored(store, project, dataset, model=MODEL, empty=b"")
    for start, stop in ((0, len(MODEL)), (5, 9), (CHUNK_BYTES - 3, CHUNK_BYTES + 3), (2 * CHUNK_BYTES + 1, len(MODEL))):
        assert b"".join(blobs.read(store, found["model"], start, stop)) == MODEL[start:stop]
    assert b"".join(blobs.read(store, found["empty"])) == b""
    files = [path.read_bytes() for path in (tmp_path / "blobs").rglob("*") if path.is_file()]
    at_rest = b"".join([*files, *(row.data for row in rows(store, tables.blob_chunks))])
    assert len(at_rest) >= len(MODEL) + 3 * 16
    assert not any(MODEL[start : start + 16] in at_rest for start in range(0, len(MODEL), 100_000))
    (small,) = blobs.write_small(store, project, [b"a small file"])
    assert list(blobs.read_small(store, [small])) == [(small, b"a small file")]


def test_a_wrong_key_harms_nothing_and_an_older_one_still_reads(open_store, project, dataset):
    id, found = stored(open_store(encryption_key=KEY), project, dataset, model=b"weights")
    for key, told in ((None, "is not set"), (NEWER, "holds another key")):
        with pytest.raises(WrongKey, match=told):
            files_of(open_store(encryption_key=key), id, Role.ARTIFACT)
    assert blobs.unknown_keys(open_store()) == [found["model"].key_id]
    rotated = open_store(encryption_key=f"{NEWER}, {KEY}")
    assert files_of(rotated, id, Role.ARTIFACT) == {"model": b"weights"}
    assert stored(rotated, project, dataset, model=b"weights")[1]["model"].key_id != found["model"].key_id


def test_a_copy_in_the_clear_does_not_stand_in_for_an_encrypted_one(open_store, store, project, dataset):
    plain, _ = stored(store, project, dataset, model=b"weights")
    keyed = open_store(encryption_key=KEY)
    assert stored(keyed, project, dataset, model=b"weights")[1]["model"].key_id is not None
    assert files_of(keyed, plain, Role.ARTIFACT) == {"model": b"weights"}


def test_chunks_that_change_places_are_refused_even_with_their_checksums(open_store, project, dataset):
    store = open_store(encryption_key=KEY)
    blob, chunks = stored(store, project, dataset, model=MODEL)[1]["model"], tables.blob_chunks
    with store.db.write() as db:
        second = db.scalar(sa.select(chunks.c.data).where(chunks.c.blob_id == blob.id, chunks.c.number == 1))
        db.execute(chunks.update().where(chunks.c.blob_id == blob.id, chunks.c.number == 0).values(data=second))
    forged = blobs.Blob(**vars(blob) | {"checksums": blob.checksums[4:8] + blob.checksums[4:]})
    with pytest.raises(CorruptBlob):
        next(blobs.read(store, forged, 0, 10))


def test_a_password_is_no_key():
    with pytest.raises(ValidationError, match="openssl rand -base64 32"):
        Settings(encryption_key="nvidia_tao")
