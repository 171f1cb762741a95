"""Copies of the source to build from, and environments that borrow this one's packages, so nothing is downloaded."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.needs import ROOT, need_program

PACKAGES = ("tuneyard", "service", "workers", "store", "models", "migrations")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copy_source(source):
    for name in (*PACKAGES, "client", "requirements"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    return source


def wheel(project):
    """Built from the project's sdist, as `python -m build` does."""
    run(sys.executable, "-m", "build", "--no-isolation", project, cwd=project.parent)
    return next((project / "dist").glob("*.whl"))


def git_url(source):
    git = (need_program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=no")
    for step in (("init",), ("add", "."), ("commit", "--message=All")):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


def requirements(*files):
    lines = (line for file in files for line in (ROOT / file).read_text().splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def environment_with(home, wanted):
    """Make an environment of only these requirements, with what pip would bring for them. Returns its site-packages."""
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    parts = _needed(map(Requirement, wanted), {}).values()
    tops = {file.parts[0]: part.locate_file(file.parts[0]) for part in parts for file in part.files}
    for name in tops.keys() - {"..", "__pycache__"}:
        (packages / name).symlink_to(tops[name])
    return packages


def _needed(wanted, found):
    for requirement in wanted:
        for extra in ("", *requirement.extras):
            if (requirement.name, extra) not in found:
                found[requirement.name, extra] = installed = distribution(requirement.name)
                theirs = map(Requirement, installed.requires or [])
                _needed([r for r in theirs if not r.marker or r.marker.evaluate({"extra": extra})], found)
    return found
