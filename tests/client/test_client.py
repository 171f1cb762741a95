import hashlib
import json
import socket
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tuneyard import ApiError, Client, CorruptDownload, TuneyardError, Unreachable, WaitTimeout

CONTENT = bytes(range(256)) * 40


def job(status, **fields):
    return {"id": "j1", "status": status, "chain_status": status, "progress": {"fraction": 0.5}, **fields}


def offer(script, name="model.onnx"):
    artifact = {"name": name, "size": len(CONTENT), "sha256": hashlib.sha256(CONTENT).hexdigest()}
    script.reply({"items": [artifact], "next_cursor": None})


def test_the_client_loads_no_server_library():
    code = "import sys, tuneyard; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in loaded
    assert not loaded & {"pydantic", "typer", "fastapi", "sqlalchemy", "service", "store", "models", "yaml"}


def test_new_fields_are_kept_and_known_ones_are_typed(script):
    script.reply(job("failed", colour="blue", created_at="2030-01-02T03:04:05Z", error={"code": "x", "hint": 1}))
    found = script.client.job("j1")
    assert (found.raw["colour"], found.error.code, found.progress.fraction) == ("blue", "x", 0.5)
    assert found.created_at == datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    assert script.seen[0].headers["Authorization"] == "Bearer a-key"


def test_waiting_outlasts_a_new_status_a_lost_connection_and_a_busy_proxy(script):
    script.reply(job("warming_up"))
    script.hang_up()
    script.reply(b"<h1>Bad gateway</h1>", 502)
    script.reply(job("succeeded"))
    assert script.client.wait("j1").status == "succeeded"


def test_waiting_for_a_chain_goes_on_after_its_first_job(script):
    script.reply(job("succeeded", chain_status="running"))
    script.reply(job("succeeded", chain_status="failed"))
    assert script.client.wait("j1", chain=True).chain_status == "failed"
    assert "for=chain" in script.seen[0].path


def test_a_wait_that_runs_out_raises(script):
    script.reply(job("running"))
    with pytest.raises(WaitTimeout, match="j1"):
        script.client.wait("j1", timeout=0)


def test_a_retried_submission_repeats_its_idempotency_key_and_a_new_one_does_not(script):
    script.hang_up()
    script.reply(job("queued"), 202)
    script.reply(job("queued"), 202)
    script.client.submit("train", dataset_id="d1", name=None)
    script.client.submit("train", dataset_id="d1")
    first, retry, second = (seen.headers["Idempotency-Key"] for seen in script.seen)
    assert first == retry != second
    assert json.loads(script.seen[1].body) == {"action": "train", "dataset_id": "d1"}


def test_a_retried_upload_asks_for_the_offset_and_repeats_its_keys(script, tmp_path):
    (tmp_path / "a.zip").write_bytes(b"0123456789")
    script.reply(b"", 204)
    script.hang_up()
    script.reply(b"", 201, {"Location": "/v1/uploads/u1"})
    script.reply(b"", 200, {"Upload-Offset": "0"})
    script.hang_up()
    script.reply(b"", 200, {"Upload-Offset": "4"})
    script.reply(b"", 204, {"Upload-Offset": "10"})
    script.hang_up()
    script.reply({"id": "d1"}, 202)
    assert script.client.upload_dataset(tmp_path / "a.zip").id == "d1"
    _, create, create_again, *_, rest, finish, finish_again = script.seen
    assert (create, finish) == (create_again, finish_again)
    assert (rest.headers["Upload-Offset"], rest.body) == ("4", b"456789")
    assert b"upload_id=u1" in finish.body


def test_a_cancel_or_delete_whose_answer_was_lost_is_not_an_error(script):
    script.hang_up()
    script.reply({"code": "job_finished"}, 409)
    script.reply(job("cancelled"))
    assert script.client.cancel("j1").status == "cancelled"
    script.hang_up()
    script.reply({"code": "not_found"}, 404)
    script.client.delete_job("j1")
    script.reply({"code": "not_found"}, 404)
    with pytest.raises(ApiError):
        script.client.delete_job("j1")


def test_a_refusal_is_raised_with_its_code_and_fields_and_is_not_retried(script):
    script.reply({"code": "invalid_request", "detail": "No.", "errors": [{"field": "a.b", "message": "Fix."}]}, 422)
    with pytest.raises(ApiError, match=r"^No\.$") as caught:
        script.client.submit("train")
    assert (caught.value.status, caught.value.code, caught.value.errors) == (422, "invalid_request", [("a.b", "Fix.")])


def test_lists_follow_their_cursors(script):
    script.reply({"items": [job("queued")], "next_cursor": "c2"})
    script.reply({"items": [job("failed")], "next_cursor": None})
    assert [found.status for found in script.client.jobs(name="a&b")] == ["queued", "failed"]
    assert script.seen[1].path == "/v1/jobs?name=a%26b&cursor=c2"


@pytest.mark.parametrize(
    ("job_id", "path"), [("../datasets/x", "%2E%2E%2Fdatasets%2Fx"), ("..", "%2E%2E"), ("a?b", "a%3Fb")]
)
def test_an_id_stays_one_part_of_the_path(script, job_id, path):
    script.reply(job("queued"))
    script.client.job(job_id)
    assert script.seen[0].path == f"/v1/jobs/{path}"


def test_an_address_where_nothing_listens_is_named():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(Unreachable, match=url):
            Client(url, retry_seconds=0.2).job("j1")


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://host", "http://", "http://host:port"])
def test_a_malformed_address_is_refused_with_an_example(url):
    with pytest.raises(TuneyardError, match="Write it like http://"):
        Client(url)


def test_a_broken_download_resumes_where_it_stopped(script, tmp_path):
    offer(script)
    script.reply(CONTENT, cut_after=1000)
    script.reply(CONTENT[1000:], 206)
    assert script.client.download("j1", "model.onnx", tmp_path).read_bytes() == CONTENT
    assert script.seen[2].headers["Range"] == "bytes=1000-"
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]


def test_a_download_starts_over_when_its_range_is_ignored(script, tmp_path):
    offer(script)
    script.reply(CONTENT, cut_after=1000)
    script.reply(CONTENT)
    assert script.client.download("j1", "model.onnx", tmp_path / "new" / "m.onnx").read_bytes() == CONTENT


@pytest.mark.parametrize("damaged", [CONTENT[::-1], CONTENT[:-1], CONTENT * 2], ids=["changed", "short", "long"])
def test_a_damaged_download_leaves_the_old_file_alone(script, tmp_path, damaged):
    (tmp_path / "model.onnx").write_bytes(b"last week's")
    offer(script)
    script.reply(damaged)
    with pytest.raises(CorruptDownload):
        script.client.download("j1", "model.onnx", tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"last week's"]


@pytest.mark.parametrize("name", ["../up.txt", "{tmp}/root.txt", "a\\b", "C:x", "..", ".profile", "a\nb", ""])
def test_an_artifacts_name_cannot_choose_a_path(script, tmp_path, name):
    offer(script, name.format(tmp=tmp_path))
    with pytest.raises(TuneyardError, match="not a plain file name"):
        script.client.download_all("j1", tmp_path / "out")
    assert not list(tmp_path.iterdir())
