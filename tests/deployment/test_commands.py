"""The containers' commands and environments, run as plain processes, must make a cluster that trains a model.

Only addresses and the home folder are changed. The API runs where only its image's requirements are installed.
"""

import json
import os
import subprocess
import sys
import sysconfig
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from store.settings import Settings
from tests.deployment.manifests import Release, compose_container, compose_services, stage
from tests.support import warm
from tests.support.installs import environment_with, requirements
from tests.support.needs import ROOT, need_program
from tests.support.pictures import class_folders
from tests.support.servers import Postgres, Redis, free_port, until
from tuneyard import Client


@pytest.fixture(scope="module")
def api_python(tmp_path_factory):
    home = tmp_path_factory.mktemp("api-image")
    packages = environment_with(home, requirements("client/requirements.txt", "requirements/api.txt"))
    for metadata in Path(sysconfig.get_path("purelib")).glob("tuneyard-*.dist-info"):
        (packages / metadata.name).symlink_to(metadata)
    (packages / "tuneyard.pth").write_text(str(ROOT))
    assert not {path.name for path in packages.iterdir()} & {"torch", "numpy", "PIL"}
    return home / "bin" / "python"


class TheirPostgres(Postgres):
    """Started with a container's options, and given the user and database that its image would make."""

    def __init__(self, arguments, variables):
        super().__init__()
        self.arguments, self.variables = arguments, variables

    def command(self):
        return [*super().command(), *self.arguments[1:]]

    def start(self):
        super().start()
        user, password, name = (self.variables[f"POSTGRES_{part}"] for part in ("USER", "PASSWORD", "DB"))
        self.execute(f"CREATE DATABASE {name}")
        self.execute(f"ALTER USER {user} PASSWORD '{password}'")
        (self.folder / "data" / "pg_hba.conf").write_text("host all all 127.0.0.1/32 scram-sha-256\n")
        self.execute("SELECT pg_reload_conf()")


class TheirRedis(Redis):
    def __init__(self, arguments):
        super().__init__()
        self.arguments = arguments

    def command(self):
        return [need_program(self.arguments[0]), *self.arguments[1:], *super().command()[1:]]

    def answers(self):
        return b"Ready to accept connections" in (self.folder / "server.log").read_bytes()


def from_compose(home):
    services = compose_services(home)
    postgres = TheirPostgres(services["postgres"]["command"], services["postgres"]["environment"])
    servers = {"postgres:5432": postgres, "redis:6379": TheirRedis(services["redis"]["command"])}
    migrate, api, worker = (compose_container(services[name]) for name in ("migrate", "api", "worker"))
    return servers, [migrate], api, worker


def from_chart(home):
    release = Release(home, {})
    postgres = release.container("postgres")

    def address(name):
        return f"{name}:{release.objects['Service', name]['spec']['ports'][0]['port']}"

    servers = {
        address("tuneyard-postgres"): TheirPostgres(postgres.arguments, postgres.environment),
        address("tuneyard-redis"): TheirRedis(release.container("redis").arguments),
    }
    migrations = [release.container("api", "initContainers"), release.container("migration")]
    return servers, migrations, release.container("api"), release.container("worker-cpu")


class Host:
    def __init__(self, home, api_python, servers):
        self.home = home
        self.pythons = {"api": api_python, "worker": sys.executable}
        self.ports = {address: server.port for address, server in servers.items()}
        self.port = free_port()

    def localised(self, words):
        return [word.replace("0.0.0.0", "127.0.0.1").replace("8000", str(self.port)) for word in words]

    def process(self, container, arguments=None):
        """The arguments of `Popen` for a container, or for another command in it."""
        program = json.loads(stage(container.target)["ENTRYPOINT"][-1])[-1]
        variables = {"PATH": os.environ["PATH"], "OMP_NUM_THREADS": "1", **container.environment}
        variables[warm.FOLDER] = os.environ[warm.FOLDER]
        variables["HOME"] = variables["TUNEYARD_HOME"] = str(self.home / container.target)
        for name in ("TUNEYARD_DATABASE_URL", "TUNEYARD_BROKER_URL"):
            address = urlsplit(variables[name]).netloc.rpartition("@")[2]
            variables[name] = variables[name].replace(address, f"127.0.0.1:{self.ports[address]}")
        assert {name[9:].lower() for name in variables if name.startswith("TUNEYARD_")} <= Settings.model_fields.keys()
        command = [self.pythons[container.target], "-m", program, *self.localised(arguments or container.arguments)]
        output = {"stdout": subprocess.PIPE, "text": True} if container.target == "api" else {}
        return {"args": command, "env": variables, "cwd": self.home, **output}

    def run(self, container, *arguments):
        return subprocess.run(**self.process(container, arguments), check=True, timeout=300).stdout.strip()

    @contextmanager
    def running(self, container):
        with warm.start(**self.process(container)) as process:
            try:
                yield process
                process.terminate()
                assert process.wait(120) == 0
            finally:
                process.kill()

    def passes(self, probe):
        if isinstance(probe, str):
            return httpx.get(f"http://127.0.0.1:{self.port}{probe}", timeout=120, trust_env=False).is_success
        assert probe[0] == "python"
        return subprocess.run([self.pythons["api"], *self.localised(probe[1:])], timeout=120).returncode == 0


@pytest.mark.parametrize("read", [from_compose, from_chart])
def test_the_containers_make_a_cluster_that_trains(read, api_python, tmp_path):
    servers, migrations, api, worker = read(tmp_path)
    assert worker.grace_seconds > float(worker.environment["TUNEYARD_SHUTDOWN_SECONDS"])
    host = Host(tmp_path, api_python, servers)
    with ExitStack() as stack:
        for server in servers.values():
            stack.enter_context(server)
        for migration in migrations:
            host.run(migration)
        stack.enter_context(host.running(worker))
        url = stack.enter_context(host.running(api)).stdout.readline().strip()
        assert url == f"http://127.0.0.1:{host.port}"
        assert api.probes and all(map(host.passes, api.probes))
        with Client(url, host.run(api, "keys", "create", "--project", "team")) as client:
            dataset = client.upload_dataset(class_folders(tmp_path / "pictures", 2, 1), task="classification")
            job = client.submit("train", dataset_id=dataset.id, spec={"preset": "tiny", "train": {"epochs": 1}})
            assert client.wait(job.id, timeout=400).status == "succeeded", client.logs(job.id)
            assert client.download(job.id, "model.safetensors", tmp_path).stat().st_size > 0
        [broker] = (server for server in servers.values() if isinstance(server, Redis))
        with broker.client(host.process(api)["env"]["TUNEYARD_BROKER_URL"]) as redis:
            until(redis.pubsub_numpat, "the worker to listen to the broker")
