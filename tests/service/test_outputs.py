import hashlib
import random

import httpx
import pytest

from store import tables
from store.attempts import Report
from store.blobs import CHUNK_BYTES
from tests.support import records
from tests.support.api import refusal
from tuneyard import ApiError, Client

CONTENT = bytes(range(100))
ETAG = f'"{hashlib.sha256(CONTENT).hexdigest()}"'


def model_of(caller):
    return f"/v1/jobs/{caller.job_id}/artifacts/model.onnx"


def damage(store, chunk):
    with store.db.write() as db:
        db.execute(tables.blob_chunks.update().where(tables.blob_chunks.c.number == chunk).values(data=b"rot"))


def test_logs_and_curves_can_be_read_while_a_job_runs_but_not_its_files(http):
    route = f"/v1/jobs/{http.submit()['id']}"
    attempt = records.claim(http.store)
    attempt.report(Report(log="époque 1\n", points={("loss", 10): (1, 0.5), ("top1", 10): (1, 0.25)}))
    attempt.report(Report(log="<b>2</b>\n", points={("loss", 2): (0, float("inf"))}))
    records.stage(attempt, {"model.onnx": b"unproven"})
    log = http.get(f"{route}/logs")
    assert (log.text, log.headers["Content-Type"]) == ("époque 1\n<b>2</b>\n", "text/plain; charset=utf-8")
    assert http.get(f"{route}/metrics").json()["items"] == [
        {"step": 2, "epoch": 0, "values": {"loss": None}},
        {"step": 10, "epoch": 1, "values": {"loss": 0.5, "top1": 0.25}},
    ]
    assert http.get(f"{route}/artifacts").json()["items"] == []
    assert refusal(http.get(f"{route}/artifacts/model.onnx")) == (404, "not_found")


def test_an_artifact_is_listed_and_sent_with_its_hash(shared):
    listed = shared.get(f"/v1/jobs/{shared.job_id}/artifacts").json()["items"]
    assert listed[1] == {"name": "model.onnx", "size": 100, "sha256": ETAG.strip('"')}
    reply, head = shared.get(model_of(shared)), shared.head(model_of(shared))
    assert (reply.content, reply.headers["ETag"]) == (CONTENT, ETAG)
    assert (head.content, head.headers["Content-Length"]) == (b"", "100")
    assert shared.get(model_of(shared), headers={"If-None-Match": f'"old", W/{ETAG}'}).status_code == 304


def test_an_artifact_cannot_run_as_a_page_or_break_out_of_its_header(shared):
    headers = shared.get(f'/v1/jobs/{shared.job_id}/artifacts/café "1".html').headers
    assert (headers["Content-Type"], headers["X-Content-Type-Options"]) == ("application/octet-stream", "nosniff")
    assert headers["Content-Disposition"].endswith("filename*=UTF-8''caf%C3%A9%20%221%22.html")


@pytest.mark.parametrize(
    ("wanted", "first", "last"),
    [("0-0", 0, 0), ("10-19", 10, 19), ("90-", 90, 99), ("-5", 95, 99), ("95-500", 95, 99), ("-500", 0, 99)],
)
def test_a_range_gets_those_bytes(shared, wanted, first, last):
    reply = shared.get(model_of(shared), headers={"Range": f"bytes={wanted}", "If-Range": ETAG})
    assert (reply.status_code, reply.headers["Content-Range"]) == (206, f"bytes {first}-{last}/100")
    assert list(reply.content) == list(range(first, last + 1))


@pytest.mark.parametrize(
    "headers", [{"Range": "bytes=9-1"}, {"Range": "bytes=0-1,5-6"}, {"Range": "bytes=5-", "If-Range": '"old"'}]
)
def test_a_range_that_is_malformed_or_stale_gets_the_whole_file(shared, headers):
    reply = shared.get(model_of(shared), headers=headers)
    assert (reply.status_code, reply.content) == (200, CONTENT)


def test_a_range_past_the_end_is_refused_with_the_size(shared):
    reply = shared.get(model_of(shared), headers={"Range": "bytes=100-"})
    assert (*refusal(reply), reply.headers["Content-Range"]) == (416, "range_not_satisfiable", "bytes */100")


def test_ranges_cross_chunks_and_damaged_bytes_never_pass_for_the_file(api, http, tmp_path):
    content = random.Random(0).randbytes(2 * CHUNK_BYTES + 5)
    id = http.finished_job({"big": content})
    route = f"/v1/jobs/{id}/artifacts/big"
    across = http.get(route, headers={"Range": f"bytes={CHUNK_BYTES - 2}-{CHUNK_BYTES + 1}"})
    assert across.content == content[CHUNK_BYTES - 2 : CHUNK_BYTES + 2]

    damage(api.store, chunk=1)
    with pytest.raises(httpx.TransportError):
        http.get(route)
    with Client(api.url, "") as client, pytest.raises(ApiError) as caught:
        client.download(id, "big", tmp_path / "out" / "big")
    assert (caught.value.status, caught.value.code) == (500, "corrupt_blob")
    assert not list((tmp_path / "out").iterdir())
