"""A folder that is not mounted, or a wrong bucket, is never taken for the blob store."""

import shutil
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from store import blobs, datasets, markers, tables
from store.blobs import CHUNK_BYTES, Role, Upload
from store.errors import CorruptBlob, StoreMissing
from tests.support.records import collect_garbage, files_of, rows, upload_dataset

pytestmark = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "blobs"


@pytest.fixture
def api(open_store, folder):
    return open_store(blob_url=str(folder), blob_grace_seconds=0)


@pytest.fixture
def open_worker(open_store):
    return lambda url: open_store(blob_url=str(url), broker_url="redis://unused", blob_grace_seconds=0)


@contextmanager
def unmounted(folder):
    away = folder.rename(folder.with_name("away"))
    folder.mkdir()
    yield
    folder.rmdir()  # This fails if anything was written.
    away.rename(folder)


def archive(store, id):
    [content] = files_of(store, id, Role.UPLOAD).values()
    return content


def forget_marker(store, folder):
    """Leaves the database and the folder as 0.1.0 would have."""
    with store.db.write() as db:
        db.execute(tables.blob_store.delete())
    next(folder.glob("tuneyard-store-*")).unlink()


def refuses_everything(store, project):
    listed = rows(store, tables.blobs)
    [blob] = [blobs.Blob(**{name: getattr(row, name) for name in blobs.Blob.__annotations__}) for row in listed][:1]
    for use in (
        store.backends.probe,
        lambda: list(blobs.read(store, blob)),
        lambda: list(blobs.read_small(store, [blob])),
        lambda: blobs.write_small(store, project, [b"new"]),
        lambda: Upload(store, project),
        lambda: store.backends.for_writing.delete([blob.location]),
    ):
        with pytest.raises(StoreMissing, match="correct TUNEYARD_BLOB_URL"):
            use()
    assert rows(store, tables.blobs) == listed


def test_an_empty_mount_point_is_neither_written_to_nor_believed(api, open_worker, folder, project):
    kept, deleted = (upload_dataset(api, project, content).id for content in (b"kept", b"deleted"))
    datasets.delete(api, project, deleted)
    under_way = Upload(api, project)
    with unmounted(folder):
        for store in (api, open_worker(folder)):
            refuses_everything(store, project)
        for use in (lambda: under_way.write(bytes(CHUNK_BYTES)), under_way.finish, lambda: collect_garbage(api)):
            with pytest.raises(StoreMissing):
                use()
    under_way.close()
    collect_garbage(api)
    assert archive(api, kept) == b"kept"
    assert [path.read_bytes() for path in folder.glob("*/*/*")] == [b"kept"]


def test_a_wrong_bucket_or_prefix_is_neither_written_to_nor_believed(open_store, open_worker, s3, project, monkeypatch):
    for name, value in s3.environment().items():
        monkeypatch.setenv(name, value)
    url = s3.url()
    id = upload_dataset(open_store(blob_url=url), project, b"kept").id
    for wrong in (f"{url}-typo", "s3://no-such-bucket/blobs"):
        refuses_everything(open_worker(wrong), project)
    open_worker(url).backends.probe()
    assert archive(open_worker(url), id) == b"kept"


def test_only_the_api_decides_where_a_new_store_is(api, open_worker, folder, tmp_path):
    right, wrong = open_worker(folder), open_worker(tmp_path / "typo")
    for worker in (wrong, right):
        with pytest.raises(StoreMissing, match="Start the API"):
            worker.backends.probe()
    api.backends.probe()
    right.backends.probe()
    with pytest.raises(StoreMissing) as refusal:
        wrong.backends.probe()
    assert "typo" in refusal.value.for_operator and "typo" not in refusal.value.message
    assert not (tmp_path / "typo").exists()


def test_a_probe_asks_the_database_only_until_it_has_succeeded(api, folder):
    api.backends.probe()
    statements = []
    sa.event.listen(api.db.engine, "before_cursor_execute", lambda *call: statements.append(call[2]))
    with unmounted(folder), pytest.raises(StoreMissing):
        api.backends.probe()
    api.backends.probe()
    assert statements == []


def test_a_store_from_before_markers_is_adopted_only_where_its_blobs_are(api, open_store, open_worker, folder, project):
    ids = [upload_dataset(api, project, b"%d" % number).id for number in range(3)]
    forget_marker(api, folder)
    with unmounted(folder):
        refuses_everything(open_store(blob_url=str(folder)), project)
    stray = shutil.copytree(folder, folder.with_name("stray"))
    for path in list(stray.glob("*/*/*"))[1:]:
        path.unlink()
    with pytest.raises(StoreMissing):
        open_store(blob_url=str(stray)).backends.probe()
    assert archive(open_worker(folder), ids[0]) == b"0"


def test_after_a_move_the_old_copy_is_refused(api, open_store, open_worker, folder, project):
    id = upload_dataset(api, project, b"kept").id
    copy = shutil.copytree(folder, folder.with_name("copy"))
    assert archive(open_store(blob_url=str(copy)), id) == archive(open_worker(copy), id) == b"kept"
    refuses_everything(open_worker(folder), project)


def test_an_address_can_be_corrected_while_nothing_is_stored(api, open_store, open_worker, folder, tmp_path):
    open_store(blob_url=str(tmp_path / "typo")).backends.probe()
    api.backends.probe()
    open_worker(folder).backends.probe()
    with pytest.raises(StoreMissing):
        open_worker(tmp_path / "typo").backends.probe()


def test_files_count_as_lost_once_the_operator_says_so(api, folder, project):
    lost = upload_dataset(api, project, b"lost").id
    shutil.rmtree(folder)
    refuses_everything(api, project)
    markers.adopt(api.db, api.backends.objects)
    with pytest.raises(CorruptBlob):
        archive(api, lost)
    assert archive(api, upload_dataset(api, project, b"lost").id) == b"lost"
