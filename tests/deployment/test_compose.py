"""The Compose file and the Dockerfile, as far as they can be checked without an engine."""

import json
import tomllib

import pytest

from tests.deployment.manifests import compose, compose_services, stage
from tests.support.needs import ROOT


def test_only_the_api_is_published_and_only_on_loopback(tmp_path):
    services = compose_services(tmp_path)
    ports = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert ports == [("api", "127.0.0.1")]
    assert sorted(services) == ["api", "migrate", "postgres", "redis", "worker"]


def test_workers_can_be_multiplied_and_each_has_an_address_on_the_brokers_network(tmp_path):
    services = compose_services(tmp_path, "--profile=gpu")
    for worker in (services["worker"], services["worker-gpu"]):
        assert not worker.keys() & {"container_name", "hostname", "network_mode"}
        assert worker["networks"] == services["redis"]["networks"] and len(worker["networks"]) == 1


def test_the_gpu_profile_adds_a_worker_with_gpus(tmp_path):
    worker = compose_services(tmp_path, "--profile=gpu")["worker-gpu"]
    assert worker["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert worker["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


def test_only_the_gpu_worker_and_its_image_require_a_gpu(tmp_path):
    services = compose_services(tmp_path, "--profile=gpu")
    cpu, gpu = services["worker"], services["worker-gpu"]
    assert gpu["environment"].items() - cpu["environment"].items() == {("TUNEYARD_REQUIRE_GPU", "true")}
    cpu_image, gpu_image = (set(" ".join(stage(worker["build"]["target"])["ENV"]).split()) for worker in (cpu, gpu))
    assert gpu_image - cpu_image == {"TUNEYARD_REQUIRE_GPU=true"}
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in cpu_image  # The chart runs this one on GPUs too.


def test_the_env_file_must_have_a_password_and_may_have_settings(tmp_path):
    assert "put a password" in compose(tmp_path, env="", check=False).stderr
    services = compose_services(tmp_path, env="POSTGRES_PASSWORD=secret1\nTUNEYARD_OFFLINE=1\n")
    variables = services["worker"]["environment"]
    assert variables["TUNEYARD_OFFLINE"] == "1"
    assert [name for name, value in variables.items() if "secret1" in value] == ["TUNEYARD_DATABASE_URL"]


@pytest.mark.parametrize("target", ["api", "worker", "worker-gpu"])
def test_an_image_runs_unprivileged_what_compose_would_ask_of_it(tmp_path, target):
    instructions = stage(target)
    assert instructions["USER"][-1] == "10001:10001"
    assert json.loads(instructions["CMD"][-1]) == compose_services(tmp_path, "--profile=gpu")[target]["command"]


def test_the_build_context_has_every_package_and_no_other_folder():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    folders = {line[1:] for line in lines if line.startswith("!") and (ROOT / line[1:]).is_dir()}
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]["find"]["include"]
    assert folders == {name.removesuffix("*") for name in packages}
