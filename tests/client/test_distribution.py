"""`tuneyard-client`, built and installed where nothing but its own dependencies can be imported."""

import re
import shutil
import sys
import zipfile
from collections import Counter
from contextlib import closing
from importlib.metadata import PathDistribution

import pytest
from packaging.requirements import Requirement

from store.handle import Store
from store.settings import Settings
from tests.support.api import serving
from tests.support.installs import copy_source, environment_with, git_url, requirements, run, wheel
from tests.support.needs import ROOT
from tests.support.service import run_cli
from tuneyard import __version__

PIP = (sys.executable, "-m", "pip")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return copy_source(tmp_path_factory.mktemp("client") / "source")


@pytest.fixture(scope="module")
def built(source):
    return wheel(source / "client")


@pytest.fixture(scope="module")
def metadata(built):
    return PathDistribution(zipfile.Path(built, f"tuneyard_client-{__version__}.dist-info/"))


@pytest.fixture(scope="module")
def tuneyard(built, metadata, tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    packages = environment_with(home, metadata.requires)
    assert not {path.name for path in packages.iterdir()} & {"torch", "fastapi", "sqlalchemy", "numpy", "PIL"}
    run(*PIP, "--python", home / "bin/python", "install", "--no-deps", "--no-index", built, cwd=home)
    command = [home / "bin/tuneyard"]
    return lambda *arguments, **more: run_cli(*arguments, home=home, command=command, PYTHONPATH="", **more)


def files_of(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def test_the_wheel_has_one_package_and_the_licence(built, metadata):
    assert {name.partition("/")[0] for name in files_of(built)} == {
        "tuneyard",
        f"tuneyard_client-{__version__}.dist-info",
    }
    assert {"tuneyard/py.typed", "tuneyard/cli/train.py"} <= files_of(built)
    assert metadata.metadata["License-Expression"] == "Apache-2.0"
    assert metadata.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()


def test_a_git_url_gives_the_same_files(source, built, tmp_path):
    url = f"{git_url(source)}#subdirectory=client"
    run(*PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", url, cwd=tmp_path)
    assert files_of(tmp_path / built.name) == files_of(built)


def test_each_dependency_is_listed_once():
    listed = requirements("client/requirements.txt", "requirements/api.txt", "requirements/worker.txt")
    assert set(Counter(Requirement(line).name.lower() for line in listed).values()) == {1}


def test_its_commands_work_against_a_service(tuneyard, sqlite_template, tmp_path):
    (tmp_path / "pets/cat").mkdir(parents=True)
    (tmp_path / "pets/cat/1.png").write_bytes(b"x")
    home = shutil.copytree(sqlite_template, tmp_path / "home")
    with closing(Store(Settings(home=home))) as store, serving(store) as api:

        def output(*arguments):
            return tuneyard(*arguments, url=api.url, cwd=tmp_path).stdout

        output("jobs", "download", api.keyless().finished_job({"model.onnx": b"weights"}))
        assert (tmp_path / "model.onnx").read_bytes() == b"weights"
        (tmp_path / "spec.yaml").write_text(output("pipelines", "show", "classification", "--preset", "tiny"))
        dataset = output("datasets", "upload", "pets", "--task", "classification", "--no-wait").strip()
        job = output("jobs", "submit", "train", "--dataset", dataset, "--spec", "spec.yaml").strip()
        assert api.keyless().get(f"/v1/jobs/{job}").json()["spec"]["preset"] == "tiny"
    assert tuneyard("--version").stdout.strip() == __version__


@pytest.mark.parametrize("command", ["serve --port 0", "keys create --project a", "doctor", "jobs list"])
def test_a_command_that_needs_the_full_install_says_how_to_get_it(tuneyard, command):
    ran = tuneyard(*command.split(), check=False)
    assert ran.returncode == 1
    assert re.fullmatch(r"error: .* needs the full install.*`pip install \.`.*\n", ran.stderr)
