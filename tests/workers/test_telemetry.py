"""No library reports to its maker. onnxruntime's reporting shows in the id that it leaves in the user's home."""

import os
import subprocess
import sys
import zipfile

import pytest

from tests.support.service import run_cli


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The empty home of a user who has switched nothing off."""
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


def test_doctor_leaves_no_id(user, tmp_path):
    run_cli("doctor", home=tmp_path / "home")
    assert files_in(user) == []


def test_a_worker_the_demo_and_a_bundles_script_leave_no_id(user, tmp_path):
    run_cli("demo", "--output", tmp_path, home=tmp_path / "home", offline=True)
    assert files_in(user) == []
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        bundle.extractall(tmp_path)
    script, sample = tmp_path / "predict.py", tmp_path / (tmp_path / "samples/0/arguments.txt").read_text().strip()
    assert python(script, sample)
    assert files_in(user) == []
    # Without its switch the script does leave one, so the checks above can fail.
    script.write_text(script.read_text().replace("ORT_DISABLE_TELEMETRY", "NOTHING"))
    python(script, sample)
    assert "deviceid" in [path.name for path in files_in(user)]


def test_the_hubs_client_is_told_not_to_report(user):
    script = "import models.nets.weights, huggingface_hub.constants as hub; print(hub.HF_HUB_DISABLE_TELEMETRY)"
    assert python("-c", script) == "True\n"
