"""Tuneyard as users install it. The new environments borrow this one's dependencies, so nothing is downloaded."""

import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support.needs import ROOT, need_program
from tests.support.service import run_cli

PACKAGES = ("tuneyard", "service", "workers", "store", "models", "migrations")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_of_packages(root):
    files = (path for name in PACKAGES for path in (root / name).rglob("*") if path.is_file())
    return {path.relative_to(root) for path in files if "__pycache__" not in path.parts and path.name[0] != "."}


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", source.parent / "dist", source, cwd=source.parent)
    return next((source.parent / "dist").glob("*.whl"))


def git_url(source):
    git = (need_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no")
    for step in (("init",), ("add", "."), ("commit", "--message=All")):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_trains_from_a_folder_that_has_its_own_models(package, pictures, check_model, tmp_path):
    source, environment, work = tmp_path / "source", tmp_path / "environment", tmp_path / "work"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    expected = files_of_packages(source)

    venv.create(environment, symlinks=True)
    installed = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    # A plain path, whose own .pth files aren't read: the checkout's editable install stays out of reach.
    (installed / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    alone = ("--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile")
    run(environment / "bin/python", "-m", "pip", "install", *alone, package(source), cwd=tmp_path)
    shutil.rmtree(source)
    assert files_of_packages(installed) == expected
    assert expected >= {Path("service/web/index.html"), Path("migrations/env.py")}

    for name in ("models", "store", "workers"):
        (work / name).mkdir(parents=True)
        (work / name / "__init__.py").write_text("raise RuntimeError('This is the user\\'s own package.')")
    command = [environment / "bin/tuneyard"]
    ran = run_cli(
        "train", pictures, "--preset", "tiny", home=tmp_path / "home", cwd=work, command=command, PYTHONPATH=""
    )
    (model,) = [line for line in ran.stdout.splitlines() if line.endswith("model.onnx")]
    check_model(work / model)
