import hashlib
import random

import pytest
import sqlalchemy as sa

from store import blobs, tables
from tests.support import records
from tests.support.api import refusal
from tests.support.servers import until

FORM = {"Content-Type": "multipart/form-data; boundary=b"}


def part(name, content, file_name=None):
    named = f'; filename="{file_name}"' if file_name else ""
    return f'--b\r\nContent-Disposition: form-data; name="{name}"{named}\r\n\r\n'.encode() + content + b"\r\n"


def archive_of(store, dataset_id):
    with store.db.read() as db:
        (blob,) = blobs.owned(db, dataset_id, blobs.Role.UPLOAD).values()
    return b"".join(blobs.read(store, blob))


def test_an_upload_is_stored_whole_then_checked_listed_and_deleted(http):
    content = random.Random(0).randbytes(5_000_000) + b"\r\n--"
    reply = http.upload(content, name="Blüten <b>", options='{"val_fraction": 0.1}')
    made = reply.json()
    assert (reply.status_code, reply.headers["Location"]) == (202, f"/v1/datasets/{made['id']}")
    assert (made["status"], made["name"], made["options"]["val_fraction"]) == ("checking", "Blüten <b>", 0.1)
    assert "No worker is running" in made["waiting_reason"]
    assert hashlib.sha256(archive_of(http.store, made["id"])).digest() == hashlib.sha256(content).digest()
    assert http.get("/v1/jobs").json()["items"] == []
    assert refusal(http.get(f"/v1/jobs/{made['id']}")) == (404, "not_found")

    finding = {"severity": "warning", "code": "corrupt_image", "file": "cat/1.jpg", "message": "Skipped."}
    records.claim(http.store, "light").finish_check([finding], format="folders", classes=["cat"], splits={"train": 3})
    found = http.get(reply.headers["Location"]).json()
    assert (found["status"], found["classes"], found["splits"]) == ("ready", ["cat"], {"train": 3})
    assert (found["findings"], found["finding_counts"]) == ([finding], {"warning": 1})

    other = http.upload().json()
    assert other["name"] == "a.zip"
    assert [item["id"] for item in http.get("/v1/datasets").json()["items"]] == [other["id"], made["id"]]
    assert [item["id"] for item in http.get("/v1/datasets?status=ready").json()["items"]] == [made["id"]]
    assert http.delete(reply.headers["Location"]).status_code == 204
    assert refusal(http.get(reply.headers["Location"])) == (404, "not_found")


def test_fields_may_follow_the_file_and_blank_ones_count_as_left_out(http):
    body = part("file", b"zip", "a.zip") + part("task", b"classification") + part("format", b"") + part("path", b"")
    made = http.post("/v1/datasets", content=body + b"--b--\r\n", headers=FORM).raise_for_status().json()
    assert (made["format"], made["path"], archive_of(http.store, made["id"])) == (None, None, b"zip")


@pytest.mark.parametrize(("encoding", "name"), [("utf-8", "Blüten.zip"), ("cp1252", "Bl\ufffdten.zip")])
def test_a_file_name_in_any_encoding_names_the_dataset(http, encoding, name):
    body = part("task", b"classification") + part("file", b"zip", "NAME") + b"--b--\r\n"
    body = body.replace(b"NAME", "Blüten.zip".encode(encoding))
    assert http.post("/v1/datasets", content=body, headers=FORM).json()["name"] == name


def test_an_idempotency_key_repeats_an_upload_and_refuses_another(http):
    key = {"Idempotency-Key": "once"}
    assert http.upload(b"one", key).json()["id"] == http.upload(b"one", key).json()["id"]
    assert refusal(http.upload(b"two", key)) == (422, "idempotency_key_reused", "Idempotency-Key")
    assert len(http.get("/v1/datasets").json()["items"]) == 1


def test_a_path_must_lie_under_a_data_root(serve, tmp_path):
    for folder in ("root/flowers", "private"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "root/link").symlink_to(tmp_path / "private")
    http = serve(data_roots=[tmp_path / "root"]).keyless()

    def register(path):
        return http.post("/v1/datasets", data={"task": "classification", "path": str(path)})

    made = register("flowers").json()
    assert (made["path"], made["name"]) == (str(tmp_path / "root/flowers"), "flowers")
    for path in (tmp_path / "private", "../private", "link"):
        assert refusal(register(path)) == (422, "path_not_allowed", "path")
    assert refusal(register("roses")) == (422, "path_not_found", "path")


def test_an_upload_that_breaks_off_makes_no_dataset_and_its_bytes_are_let_go(api, http):
    head = "POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\nContent-Type: {Content-Type}"
    body = part("task", b"classification") + part("file", bytes(4_000_000), "a.zip")
    connection = api.begin(f"{head.format_map(FORM)}\r\n\r\n".encode() + body)

    def held_until():
        with api.store.db.read() as db:
            return db.scalars(sa.select(tables.loose_blobs.c.delete_at)).all()

    until(held_until, "the upload to begin")
    connection.close()
    until(lambda: held_until() == [0], "its bytes to be marked for deletion")
    assert http.get("/v1/datasets").json()["items"] == []


def test_a_dry_run_checks_the_fields_and_stores_nothing(shared):
    assert shared.upload(params={"dry_run": True}).status_code == 204
    assert refusal(shared.upload(params={"dry_run": True}, format="coco")) == (422, "invalid_request", "format")
    assert len(shared.get("/v1/datasets").json()["items"]) == 1


@pytest.mark.parametrize(
    ("fields", "code", "field", "fix"),
    [
        ({"task": "clasification"}, "invalid_request", "task", "Did you mean 'classification'?"),
        ({"task": "", "format": "cocco"}, "invalid_request", "format", "Did you mean 'coco'?"),
        ({"task": "", "options": '{"val_fraction": 7}'}, "invalid_request", "options.val_fraction", "less than 1"),
        ({"nme": "x"}, "invalid_request", "nme", "Did you mean 'name'?"),
        ({"name": "a\0b"}, "invalid_request", "name", "NUL"),
        ({"name": "n" * 256}, "invalid_request", "name", "255"),
        ({"options": "{"}, "invalid_json", "options", "Not valid JSON"),
        ({"options": "[]"}, "invalid_request", "options", "JSON object"),
        ({"options": '{"val_fracton": 0.1}'}, "invalid_request", "options.val_fracton", "'options.val_fraction'"),
        ({"options": '{"remove": ["a.png"]}'}, "invalid_request", "options.remove", "base_id"),
        ({"options": '{"group_by": "(lot"}'}, "invalid_request", "options.group_by", "regular expression"),
        ({"path": "flowers"}, "invalid_request", "file", "either a file or a path"),
        ({"content": b""}, "invalid_request", "file", "empty"),
    ],
)
def test_a_faulty_field_is_named_with_its_fix(shared, fields, code, field, fix):
    reply = shared.upload(**fields)
    assert refusal(reply) == (422, code, field)
    assert fix in reply.json()["detail"]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"json": {"task": "classification"}}, (415, "unsupported_media_type")),
        ({"content": part("file", b"half", "a.zip"), "headers": FORM}, (400, "malformed_form")),
        ({"content": b"no form at all", "headers": FORM}, (400, "malformed_form")),
        ({"content": part("file", b"a.zip") + b"--b--", "headers": FORM}, (422, "invalid_request", "file")),
        ({"content": part("task", b"a") * 2 + b"--b--", "headers": FORM}, (422, "invalid_request", "task")),
        ({"data": {"task": "classification", "path": "flowers"}}, (422, "path_not_allowed", "path")),
        ({"files": {"file": ("model.tlt", b"x")}}, (422, "not_supported", "file")),
        ({"content": part("name", b"caf\xe9") + b"--b--", "headers": FORM}, (422, "invalid_request", "name")),
    ],
    ids=["json", "cut short", "garbage", "curl without @", "repeated field", "no data roots", "TAO model", "cp1252"],
)
def test_a_malformed_form_is_refused(shared, request_, expected):
    assert refusal(shared.post("/v1/datasets", **request_)) == expected
