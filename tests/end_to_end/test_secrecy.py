"""A site that encrypts its models, and has no network."""

import base64
import hashlib
import json

import httpx
import timm
from safetensors.torch import save_file
from typer.testing import CliRunner

from tests.support.running import ended, ready_dataset
from tests.support.servers import until
from tests.support.service import Service, environment, run_cli
from tuneyard.local import weights

KEY, OTHER = (base64.b64encode(bytes([byte]) * 32).decode() for byte in (1, 2))


def test_models_are_unreadable_at_rest_and_a_wrong_key_says_so(pictures, tmp_path, check_model):
    with Service(tmp_path / "home", encryption_key=KEY) as service, service.client() as client:
        job = client.submit(
            "train", dataset_id=ready_dataset(client, pictures), spec={"preset": "tiny"}, then=[{"action": "export"}]
        )
        export = ended(client, job.chain[0])
        check_model(file := client.download(export.id, "model.onnx", tmp_path))
        tensors = client.download(job.id, "model.safetensors", tmp_path)
        service.stop()
        pieces = [path.read_bytes()[-300_000:][:64] for path in (file, tensors)]
        for path in (path for path in service.home.rglob("*") if path.is_file()):
            assert not any(piece in path.read_bytes() for piece in pieces), path

        service.settings["encryption_key"] = OTHER
        service.start()
        problem = httpx.get(f"{service.url}/v1/jobs/{export.id}/artifacts/model.onnx", trust_env=False).json()
        assert (problem["code"], "TUNEYARD_ENCRYPTION_KEY" in problem["detail"]) == ("wrong_key", True)
        id = client.submit("evaluate", parent_id=job.id).id
        until(lambda: "TUNEYARD_ENCRYPTION_KEY" in (client.job(id).waiting_reason or ""), "the job to say why it waits")
        assert [event.code for event in client.events(id)] == ["queued", "running", "wrong_key"]


def test_pulled_weights_are_listed_checked_and_used_offline(pictures, tmp_path, monkeypatch):
    """The hub's own cache stands in for the hub."""
    repository = tmp_path / "hub" / "models--timm--test_resnet.r160_in1k"
    (snapshot := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    (snapshot / "README.md").write_text("---\nlicense: apache-2.0\n---\n")
    save_file(timm.create_model("test_resnet").state_dict(), snapshot / "model.safetensors")
    site = {"home": tmp_path / "home", "weights_dir": tmp_path / "weights", "offline": True}
    # In this process, which has already imported the libraries that know a backbone's name on the hub.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    ran = CliRunner().invoke(weights.app, ["pull", "test_resnet", "--json"], env=environment(**site))
    assert ran.exit_code == 0, ran.output
    (pulled,) = json.loads(ran.stdout)
    assert (pulled["name"], pulled["licence"]) == ("timm/test_resnet.r160_in1k", "apache-2.0")
    assert pulled["sha256"] == hashlib.sha256((snapshot / "model.safetensors").read_bytes()).hexdigest()

    arguments = [
        "--preset",
        "tiny",
        "--set",
        "model.weights=default",
        "--set",
        "train.epochs=1",
        "-o",
        tmp_path / "out",
    ]
    run_cli("train", pictures, *arguments, **site)
    assert (tmp_path / "out" / "model.onnx").exists()

    with (tmp_path / "weights" / pulled["name"] / "model.safetensors").open("ab") as file:
        file.write(b"!")
    listed = run_cli("weights", "list", "--json", check=False, **site)
    assert (listed.returncode, json.loads(listed.stdout)[0]["intact"]) == (1, False)
