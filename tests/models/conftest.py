import pytest

from models.evaluation import resampling
from tests.support.jobs import Yard
from tests.support.pictures import class_folders
from tests.support.tiny import Tiny


@pytest.fixture(scope="session")
def tiny(request, tmp_path_factory):
    """`tiny("fcos").trained` is for any test that only needs a model that works."""
    root = tmp_path_factory.getbasetemp()
    # Under xdist each process has a folder of its own, inside that of the run.
    shared = (root.parent if hasattr(request.config, "workerinput") else root) / "tiny"
    return lambda name: Tiny(name, tmp_path_factory.mktemp(name), shared)


@pytest.fixture
def colours(tmp_path):
    """A classification dataset of 24 training and 9 validation pictures."""
    return Yard(tmp_path / "yard", class_folders(tmp_path / "data"), "classification")


@pytest.fixture
def classifier(tiny):
    """A model that has learnt `colours`."""
    return tiny("classification").trained


@pytest.fixture(autouse=True)
def _few_bootstrap_rounds(request, monkeypatch):
    if not request.node.get_closest_marker("full_bootstrap"):
        monkeypatch.setattr(resampling, "_ROUNDS", 10)
