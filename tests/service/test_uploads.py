"""Resumable uploads, by plain HTTP and by our client."""

import base64
import random
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import parsedate_to_datetime

import pytest
import sqlalchemy as sa

from service import uploads as routes
from store import blobs, garbage, tables
from tests.support.records import claim
from tests.support.servers import until
from tuneyard import ApiError, Client, TuneyardError

ON_SQLITE = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
TUS = {"Tus-Resumable": "1.0.0"}
BYTES = {**TUS, "Content-Type": "application/offset+octet-stream"}
CONTENT = random.Random(0).randbytes(300_000)


def start(http, length=300_000, **headers):
    reply = http.post("/v1/uploads", headers={**TUS, "Upload-Length": str(length), **headers})
    assert reply.status_code == 201, reply.text
    return reply.headers["Location"]


def patch(http, route, offset, content, **headers):
    return http.patch(route, content=content, headers={**BYTES, "Upload-Offset": str(offset), **headers})


def offset_of(http, route):
    return int(http.head(route, headers=TUS).raise_for_status().headers["Upload-Offset"])


def begin_patch(api, route, length, first):
    headers = {**BYTES, "Host": "localhost", "Upload-Offset": 0, "Content-Length": length}
    lines = [f"PATCH {route} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
    connection = api.begin("\r\n".join(lines).encode() + first)
    until(lambda: count(api.store, tables.uploads, tables.uploads.c.receiving))
    return connection


def make_dataset(http, route, key=None, **fields):
    form = {"task": "classification", "upload_id": route.rpartition("/")[2], **fields}
    return http.post("/v1/datasets", data=form, headers={"Idempotency-Key": key} if key else {})


def archive_of(store, dataset_id):
    with store.db.read() as db:
        parts = blobs.owned(db, dataset_id, blobs.Role.UPLOAD)
    return b"".join(chunk for name in sorted(parts) for chunk in blobs.read(store, parts[name]))


def count(store, table, *conditions):
    with store.db.read() as db:
        return db.scalar(sa.select(sa.func.count()).select_from(table).where(*conditions))


def collect(store):
    while garbage.collect(store):
        time.sleep(0.005)


def refusal(reply):
    assert reply.headers["Content-Type"] == "application/problem+json"
    return reply.status_code, reply.json()["code"]


def test_an_upload_goes_on_at_another_api_is_encrypted_and_is_stored_once(serve, tmp_path):
    shared = {"encryption_key": "ab" * 32, "blob_url": str(tmp_path / "blobs")}
    one, other = serve(**shared).keyless(), serve(**shared).keyless()
    metadata = f"flag,filename {base64.b64encode('blüten.zip'.encode()).decode()}"
    route = start(one, **{"Upload-Metadata": metadata})
    assert patch(one, route, 0, CONTENT[:99_999]).headers["Upload-Offset"] == "99999"

    told = other.head(route, headers=TUS).headers
    assert (told["Upload-Offset"], told["Upload-Length"], told["Upload-Metadata"]) == ("99999", "300000", metadata)
    assert (told["Cache-Control"], told["Tus-Resumable"]) == ("no-store", "1.0.0")
    assert parsedate_to_datetime(told["Upload-Expires"]).timestamp() == pytest.approx(time.time() + 86400, abs=60)
    rest = {**BYTES, "Upload-Offset": "99999", "X-HTTP-Method-Override": "PATCH"}
    assert other.post(route, content=CONTENT[99_999:], headers=rest).status_code == 204
    dataset = make_dataset(one, route).json()

    assert (dataset["name"], archive_of(one.store, dataset["id"])) == ("blüten.zip", CONTENT)
    files = [path.read_bytes() for path in (tmp_path / "blobs").glob("*/*/*")]
    assert sorted(map(len, files)) == [99_999 + 16, 200_001 + 16]
    assert not any(CONTENT[:32] in file for file in files)


@ON_SQLITE
def test_each_refusal_names_the_fix_and_loses_nothing(serve):
    api = serve(max_upload_bytes=300_000)
    http, stranger = api.with_key("team"), api.with_key("other")
    assert http.options("/v1/uploads").headers["Tus-Max-Size"] == "300000"
    route = start(http)
    patch(http, route, 0, CONTENT[:1000])

    def create(length, **headers):
        return http.post("/v1/uploads", headers={**TUS, "Upload-Length": length, **headers})

    for reply, expected, fix in [
        (patch(http, route, 0, b"x"), (409, "wrong_offset"), "Upload-Offset: 1000"),
        (patch(http, route, 1001, b"x"), (409, "wrong_offset"), "Upload-Offset: 1000"),
        (patch(http, route, -1, b"x"), (400, "malformed_header"), "Upload-Offset"),
        (patch(http, route, 1000, CONTENT), (413, "too_large"), "299000"),
        (patch(http, route, 1000, iter([CONTENT])), (413, "too_large"), "299000"),
        (patch(http, route, 1000, b"x", **{"Content-Type": "text/plain"}), (415, "unsupported_media_type"), "offset+"),
        (patch(http, route, 1000, b"x", **{"Tus-Resumable": "0.2.2"}), (412, "unsupported_tus_version"), "1.0.0"),
        (make_dataset(http, route), (409, "upload_unfinished"), "1000 of its 300000"),
        (make_dataset(http, route, path="data"), (422, "invalid_request"), "either"),
        (make_dataset(http, start(http, 0)), (422, "invalid_request"), "empty"),
        (make_dataset(stranger, route), (404, "not_found"), "Location"),
        (create("300001"), (413, "too_large"), "TUNEYARD_MAX_UPLOAD_BYTES"),
        (create("many"), (400, "malformed_header"), "Upload-Length"),
        (create("1", **{"Upload-Metadata": "filename a.zip"}), (400, "malformed_header"), "base64"),
        (create("1", **{"Upload-Metadata": "filename YS50bHQ="}), (422, "not_supported"), "NVIDIA"),
    ]:
        assert refusal(reply) == expected and fix in reply.json()["detail"]
        assert reply.url.path == "/v1/datasets" or reply.headers["Tus-Resumable"] == "1.0.0"
    patch(http, route, 1000, CONTENT[1000:]).raise_for_status()
    assert refusal(make_dataset(http, route, task="none")) == (422, "invalid_request")
    assert archive_of(http.store, make_dataset(http, route).json()["id"]) == CONTENT


@ON_SQLITE
@pytest.mark.parametrize("cut", ["closed", "silent"])
def test_a_request_that_is_cut_keeps_what_arrived(api, http, monkeypatch, cut):
    if cut == "silent":
        monkeypatch.setattr(routes, "_PART_SECONDS", 0.1)
        monkeypatch.setattr(routes, "_SETTLE_SECONDS", 0)
    route = start(http)
    connection = begin_patch(api, route, len(CONTENT), CONTENT[:1234])
    if cut == "closed":
        time.sleep(0.2)  # The server drops what it has not read when the connection closes.
        connection.close()
    else:
        until(lambda: offset_of(http, route))
    assert offset_of(http, route) == 1234
    patch(http, route, 1234, CONTENT[1234:]).raise_for_status()
    assert archive_of(http.store, make_dataset(http, route).json()["id"]) == CONTENT


def test_of_racing_requests_one_wins_whole(api, http, monkeypatch):
    monkeypatch.setattr(routes, "_PART_BYTES", 1)
    route, contents = start(http), [bytes([number]) * 300_000 for number in range(4)]
    connections = [begin_patch(api, route, 300_000, b"") for _ in contents]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda connection, content: connection.sendall(content), connections, contents))
    statuses = [connection.recv(12)[-3:] for connection in connections]
    assert sorted(statuses) == [b"204", b"409", b"409", b"409"]
    assert archive_of(http.store, make_dataset(http, route).json()["id"]) == contents[statuses.index(b"204")]


def test_expired_deleted_and_used_uploads_free_their_bytes(serve):
    http = serve(blob_grace_seconds=0).keyless()
    expired, deleted, used, live = routes = [start(http, 10, **{"Idempotency-Key": key}) for key in "abcd"]
    for number, route in enumerate(routes):
        patch(http, route, 0, bytes([number]) * 10)
    with http.store.db.write() as db:
        db.execute(
            tables.uploads.update().where(tables.uploads.c.id == expired[-32:]).values(expires_at=time.time() - 5)
        )
    assert http.delete(deleted, headers=TUS).status_code == 204
    dataset = make_dataset(http, used, key="once").json()

    for route in (expired, deleted, used):
        assert refusal(patch(http, route, 10, b"")) == refusal(make_dataset(http, route)) == (410, "upload_expired")
    assert start(http, 10, **{"Idempotency-Key": "a"}) != expired
    assert start(http, 10, **{"Idempotency-Key": "d"}) == live
    collect(http.store)
    assert count(http.store, tables.blob_chunks) == 2
    assert archive_of(http.store, dataset["id"]) == bytes([2]) * 10
    assert make_dataset(http, used, key="once").json()["id"] == dataset["id"]


def test_the_collector_frees_most_parts_of_a_long_archive_but_none_that_is_shared(serve, monkeypatch):
    monkeypatch.setattr(blobs, "_PARTS_AT_ONCE", 1)
    http = serve(blob_grace_seconds=0).keyless()
    checked, kept = start(http, 4), start(http, 2)
    for route, content in ((checked, b"abca"), (kept, b"cd")):
        for offset, byte in enumerate(content):
            patch(http, route, offset, bytes([byte]))
    make_dataset(http, checked)
    claim(http.store, "light").finish_check([])
    collect(http.store)
    assert count(http.store, tables.blob_chunks) == http.get("/v1/project").json()["stored_bytes"] == 2
    assert archive_of(http.store, make_dataset(http, kept).json()["id"]) == b"cd"


def test_an_upload_takes_its_room_in_the_quota_when_it_begins(serve):
    http = serve(quota_bytes=300_000).keyless()
    abandoned = start(http, 200_000)
    patch(http, abandoned, 0, CONTENT[:50_000])
    refused = http.post("/v1/uploads", headers={**TUS, "Upload-Length": "100001"})
    assert refusal(refused)[1] == "quota_full" and abandoned in refused.json()["detail"]
    assert refusal(http.upload(bytes(100_001)))[1] == "quota_full"
    http.delete(abandoned, headers=TUS)

    route = start(http, **{"Idempotency-Key": "k"})
    patch(http, route, 0, CONTENT)
    assert start(http, **{"Idempotency-Key": "k"}) == route
    http.delete(make_dataset(http, route).headers["Location"]).raise_for_status()
    assert http.get("/v1/project").json()["stored_bytes"] == 0


@ON_SQLITE
def test_a_key_knows_the_same_bytes_in_another_upload_and_a_version_takes_one(http):
    same, again, other = (start(http, 4) for _ in range(3))
    for route, offset, content in [(same, 0, b"abcd"), (again, 0, b"a"), (again, 1, b"bcd"), (other, 0, b"abce")]:
        patch(http, route, offset, content)
    base = http.dataset()
    version = make_dataset(http, same, key="k", base_id=base).json()
    assert version["base_id"] == base
    for route in (again, again, same):
        assert make_dataset(http, route, key="k", base_id=base).json()["id"] == version["id"]
    assert http.get("/v1/project").json()["stored_bytes"] == len(b"abcd" + b"abce")
    assert archive_of(http.store, version["id"]) == b"abcd"
    assert refusal(make_dataset(http, other, key="k", base_id=base)) == (422, "idempotency_key_reused")


@ON_SQLITE
@pytest.mark.parametrize("meanwhile", ["nothing", "rewritten"])
def test_the_client_resumes_what_an_earlier_one_began_only_if_it_is_still_right(api, tmp_path, meanwhile):
    path, seen = tmp_path / "a.zip", []
    path.write_bytes(random.Random(0).randbytes(5 * 2**20))

    def interrupt(sent, _):
        if sent >= 3 * 2**20:
            raise InterruptedError

    with Client(api.url) as client, pytest.raises(InterruptedError):
        client.upload_dataset(path, on_progress=interrupt)
    until(lambda: count(api.store, tables.blobs))
    if meanwhile == "rewritten":
        path.write_bytes(random.Random(1).randbytes(5 * 2**20))
    with Client(api.url) as client:
        dataset = client.upload_dataset(path, on_progress=lambda *call: seen.append(call))
    assert (seen[0][0] > 2 * 2**20) if meanwhile == "nothing" else (seen[0][0] == 0)
    assert seen[-1] == (5 * 2**20, 5 * 2**20)
    assert archive_of(api.store, dataset.id) == path.read_bytes()


@ON_SQLITE
def test_clients_that_send_the_same_file_at_once_each_get_a_dataset(api, tmp_path):
    (path := tmp_path / "a.zip").write_bytes(CONTENT)
    with Client(api.url) as client, ThreadPoolExecutor(3) as pool:
        ids = {dataset.id for dataset in pool.map(client.upload_dataset, [path] * 3)}
    assert [archive_of(api.store, id) for id in ids] == [CONTENT] * 3


@ON_SQLITE
def test_the_client_sends_nothing_for_a_wrong_field_and_frees_the_upload_of_a_changed_file(api, tmp_path):
    (path := tmp_path / "a.zip").write_bytes(CONTENT)
    with Client(api.url) as client:
        with pytest.raises(ApiError, match="task"):
            client.upload_dataset(path, "none")
        assert count(api.store, tables.uploads) == 0
        with pytest.raises(TuneyardError, match=r"a\.zip changed"):
            client.upload_dataset(path, on_progress=lambda *_: path.write_bytes(b"other"))
    assert count(api.store, tables.uploads, tables.uploads.c.released) == 1
