"""No library reports to its maker. onnxruntime's reporting shows in the id that it leaves in the user's home."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import timm
from safetensors.torch import save_file

from tests.support.pictures import class_folders
from tests.support.service import run_cli

# Python runs this at the start of every process. It records each address that is used, and refuses all but loopback.
WATCHER = """
import sys

def watch(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host, port = arguments[1][:2]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host, port = (*arguments, None)[:2]
    else:
        return
    with open({log!r}, "a") as log:
        print(host, port, file=log)
    if host != "127.0.0.1":
        raise OSError("This test has no network.")

sys.addaudithook(watch)
"""


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The empty home of a user who has switched nothing off. Without the tests' variables, processes start cold."""
    for name in list(os.environ):
        # onnxruntime keeps quiet by itself where a variable tells of a CI service.
        if name not in ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "OMP_WAIT_POLICY"):
            monkeypatch.delenv(name)
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_doctor_passes_a_fresh_machine_and_leaves_no_id_and_no_blob(user, tmp_path):
    ran = run_cli("doctor", "--json", home=tmp_path / "home", blob_url=tmp_path / "blobs")
    checks = {verdict["check"] for verdict in json.loads(ran.stdout)}
    assert checks == {"settings", "home", "database", "blob store", "libraries", "devices", "weights"}
    assert files_in(user) == files_in(tmp_path / "blobs") == []


def test_the_main_job_and_a_bundles_script_reach_only_the_service_and_leave_no_id(user, tmp_path, monkeypatch):
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(WATCHER.format(log=str(log := tmp_path / "addresses")))
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    (folder := tmp_path / "weights" / "timm" / "test_resnet.r160_in1k").mkdir(parents=True)
    save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
    arguments = ("--preset", "tiny", "--set", "model.weights=default", "--set", "train.epochs=1", "-o", tmp_path)
    run_cli(
        "train", class_folders(tmp_path / "data"), *arguments, home=tmp_path / "home", weights_dir=folder.parents[1]
    )
    assert files_in(user) == []
    (service,) = set(log.read_text().splitlines()) - {"127.0.0.1 0"}  # Port 0 is the service's search for a free one.
    assert service.startswith("127.0.0.1 ")
    log.unlink()
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        bundle.extractall(tmp_path)
    script, sample = tmp_path / "predict.py", tmp_path / (tmp_path / "samples/0/arguments.txt").read_text().strip()
    assert python(script, sample)
    assert (files_in(user), log.exists()) == ([], False)
    # Without its switch the script does leave one, so the checks above can fail.
    script.write_text(script.read_text().replace("ORT_DISABLE_TELEMETRY", "NOTHING"))
    python(script, sample)
    assert "deviceid" in [path.name for path in files_in(user)]


def test_the_hubs_client_is_told_not_to_report(user):
    script = "import models.nets.weights, huggingface_hub.constants as hub; print(hub.HF_HUB_DISABLE_TELEMETRY)"
    assert python("-c", script) == "True\n"
