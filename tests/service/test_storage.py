"""Quotas, full disks and missing blob folders, as a client meets them."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from store import blobs, quotas, schema, tables, uploads
from store.blobs import Role
from store.errors import StorageFull
from store.handle import Store
from store.settings import Settings
from tests.support import records
from tests.support.api import refusal, serving

MIB = 2**20


def stored(http):
    return http.get("/v1/project").json()["stored_bytes"]


def upload_without_length(http, size):
    def body():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.zip"\r\n\r\n'
        yield from (bytes([number]) * MIB for number in range(size // MIB))
        yield b"\r\n--b--\r\n"

    return http.post("/v1/datasets", content=body(), headers={"Content-Type": "multipart/form-data; boundary=b"})


def test_a_project_is_charged_once_for_each_file_that_it_still_uses(http):
    store = http.store
    first = http.upload(bytes(5000)).json()["id"]
    assert stored(http) == 5000
    check = records.claim(store, "light")
    files = blobs.write_small(store, http.project, [b"%04d" % number for number in range(600)])
    check.keep(Role.FILE, {blob.sha256: blob for blob in files})
    check.finish_check([])
    assert stored(http) == 2400
    one, two = (http.finished_job({"model": bytes(100)}, dataset_id=first) for _ in range(2))
    totals = [stored(http)]
    for address in (f"jobs/{one}", f"jobs/{two}", f"datasets/{first}"):
        http.delete(f"/v1/{address}").raise_for_status()
        totals.append(stored(http))
    assert totals == [2500, 2500, 2400, 0]
    http.finished_job({"model": bytes(100)})  # Its blob is still there, for the grace period.
    records.go_back(store, tables.blobs.c.review_at, 3600)
    records.collect_garbage(store)
    assert stored(http) == 100
    assert len(records.rows(store, tables.storage_ledger)) == 1


def test_a_full_quota_refuses_new_work_but_not_what_was_accepted(serve):
    api = serve(quota_bytes="3MiB")
    http, other = api.with_key("full"), api.with_key("other")
    for reply in (http.upload(bytes(4 * MIB)), upload_without_length(http, 5 * MIB)):
        assert refusal(reply) == (507, "quota_full")
        assert "of 3.0 MiB. Delete datasets" in reply.json()["detail"]
    running, waiting = http.submit(), http.submit()
    key = {"Idempotency-Key": "once"}
    accepted = http.upload(headers=key).json()["id"]
    records.stage(attempt := records.claim(http.store), {"model": bytes(4 * MIB)})
    attempt.succeed({})
    assert http.get("/v1/project").json() == {"name": "full", "stored_bytes": 4 * MIB + 10, "quota_bytes": 3 * MIB}
    job = {"action": "train", "dataset_id": running["dataset_id"]}
    assert refusal(http.post("/v1/jobs", json=job)) == refusal(http.upload()) == (507, "quota_full")
    assert http.upload(headers=key).json()["id"] == accepted
    assert records.claim(http.store).job.id == waiting["id"]
    assert other.upload().status_code == 202
    quotas.set_quota(http.store, "full", 5 * MIB)
    assert http.post("/v1/jobs", json=job).status_code == 202
    quotas.set_quota(http.store, "full", None)
    assert http.post("/v1/jobs", json=job).status_code == 507
    http.delete(f"/v1/jobs/{running['id']}")
    assert http.post("/v1/jobs", json=job).status_code == 202


def test_an_upload_that_cannot_fit_is_refused_before_its_bytes_arrive(serve):
    head = (
        b"POST /v1/datasets HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\nExpect: 100-continue\r\n"
        b"Content-Type: multipart/form-data; boundary=b\r\n\r\n"
    )
    assert serve(quota_bytes="8MB").begin(head).recv(12) == b"HTTP/1.1 507"


def test_an_alias_protects_the_datasets_of_its_model_its_export_and_its_gate(http):
    trained, scored, calibrated, unrelated = (http.dataset() for _ in range(4))
    steps = [{"action": "evaluate", "dataset_id": scored}, {"action": "export", "dataset_id": calibrated, "alias": "a"}]
    model = http.finished_job(dataset_id=trained)
    http.submit(parent_id=model, **steps[0], then=steps[1:])
    http.submit("evaluate", parent_id=model, dataset_id=unrelated)
    while attempt := records.claim(http.store):
        attempt.succeed({})
    assert http.delete(f"/v1/datasets/{unrelated}").status_code == 204
    for id in (trained, scored, calibrated):
        assert refusal(reply := http.delete(f"/v1/datasets/{id}")) == (409, "dataset_in_use")
        assert f"The alias a needs dataset {id}" in reply.json()["detail"]
    http.delete("/v1/aliases/a")
    assert [http.delete(f"/v1/datasets/{id}").status_code for id in (trained, scored, calibrated)] == [204] * 3


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_files_are_unavailable_while_their_folder_is_not_mounted(serve, tmp_path):
    folder = tmp_path / "blobs"
    http = serve(blob_url=str(folder)).keyless()
    address = f"/v1/jobs/{http.finished_job({'model': b'weights'})}/artifacts/model"
    folder.rename(tmp_path / "away")
    folder.mkdir()
    assert refusal(http.get(address)) == refusal(http.upload()) == (503, "store_missing")
    folder.rmdir()
    (tmp_path / "away").rename(folder)
    assert http.get(address).content == b"weights"


def test_a_small_disk_never_fills_and_its_space_comes_back(tmp_path):
    mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount -t tmpfs -o size=96m none "$0" && "$@"']
    if (trial := subprocess.run([*mounted, tmp_path, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"A small file system can't be mounted here: {trial.stderr.strip()}")
    subprocess.run(
        [*mounted, tmp_path, sys.executable, "-m", "tests.service.test_storage", tmp_path],
        cwd=Path(__file__).parents[2],
        check=True,
    )


def fill_and_free(disk, blob_url):
    """Runs in a process of its own, which alone sees the disk of 96 MiB. Each of its reserves is 16 MiB."""
    settings = Settings(home=disk / "home", blob_url=blob_url, blob_grace_seconds=0)
    with closing(Store(settings)) as store:
        schema.migrate(store)
        with serving(store) as api:
            http = api.keyless()
            job = http.submit()
            assert refusal(http.upload(bytes(40 * MIB))) == (507, "storage_full")
            assert shutil.disk_usage(disk).free > 80 * MIB
            assert refusal(upload_without_length(http, 100 * MIB)) == (507, "storage_full")
            records.collect_garbage(store)
            begun = [uploads.create(store, http.project, 24 * MIB, "") for _ in range(3)]
            with pytest.raises(StorageFull):
                for number in range(18):
                    begun[number % 3] = uploads.append(store, begun[number % 3], [bytes([number]) * 4 * MIB])
            assert shutil.disk_usage(disk).free > 24 * MIB, "they must leave room for checkpoints"
            for upload in begun:
                uploads.delete(store, http.project, upload.id)
            attempt = records.claim(store)
            with pytest.raises(StorageFull):
                records.stage(attempt, {"checkpoint": bytes(100 * MIB)})
            assert shutil.disk_usage(disk).free > 8 * MIB
            records.collect_garbage(store)
            assert shutil.disk_usage(disk).free > 72 * MIB
            store.backends.probe()
            records.stage(attempt, {"model": bytes(MIB)})
            attempt.succeed({})
            assert http.job(job["id"])["status"] == "succeeded"
            assert http.upload(bytes(16 * MIB)).status_code == 202


if __name__ == "__main__":
    for blob_url in (None, f"{sys.argv[1]}/blobs"):
        fill_and_free(Path(sys.argv[1]), blob_url)
        shutil.rmtree(Path(sys.argv[1], "home"))
