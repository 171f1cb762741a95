"""Tuneyard as users install it. The new environments borrow this one's dependencies, so nothing is downloaded."""

import shutil
import site
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.installs import PACKAGES, copy_source, git_url, run, wheel
from tests.support.needs import ROOT
from tests.support.service import run_cli


def files_of_packages(root):
    files = (path for name in PACKAGES for path in (root / name).rglob("*") if path.is_file())
    return {path.relative_to(root) for path in files if "__pycache__" not in path.parts and path.name[0] != "."}


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_trains_from_a_folder_that_has_its_own_models(package, pictures, check_model, tmp_path):
    source, environment, work = copy_source(tmp_path / "source"), tmp_path / "environment", tmp_path / "work"
    expected = files_of_packages(source)

    venv.create(environment, symlinks=True)
    installed = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    # A plain path, whose own .pth files aren't read: the checkout's editable install stays out of reach.
    (installed / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    alone = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile")
    run(environment / "bin/python", "-m", "pip", "install", *alone, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    assert files_of_packages(installed) == expected
    assert next(installed.glob("tuneyard-*/licenses/LICENSE")).read_text() == (ROOT / "LICENSE").read_text()
    assert expected >= {Path("service/web/index.html"), Path("migrations/env.py")}

    if package is git_url:  # It has the very files of the wheel, which is the one that trains.
        assert run_cli(
            "--version", home=tmp_path, cwd=tmp_path, command=[environment / "bin/tuneyard"], PYTHONPATH=""
        ).stdout
        return
    for name in ("models", "store", "workers"):
        (work / name).mkdir(parents=True)
        (work / name / "__init__.py").write_text("raise RuntimeError('This is the user\\'s own package.')")
    command = [environment / "bin/tuneyard"]
    ran = run_cli(
        "train", pictures, "--preset", "tiny", home=tmp_path / "home", cwd=work, command=command, PYTHONPATH=""
    )
    (model,) = [line for line in ran.stdout.splitlines() if line.endswith("model.onnx")]
    check_model(work / model)
