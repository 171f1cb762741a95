import json

import pytest

from models.actions import augmenting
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


@pytest.fixture(scope="session")
def _confusions():
    return {}


@pytest.fixture
def confusions_found_once(_confusions, monkeypatch):
    """For tests that train often on the same data. A training's search for confused classes is then not repeated."""
    search = augmenting.confused_classes

    def remembered(examples, settings):
        config = examples.config
        data = config.spec.data.model_dump(mode="json", exclude={"batch_size", "cached_views", "workers"})
        key = json.dumps([config.pipeline.name, examples.dataset.sha256, config.classes, data, settings])
        if key not in _confusions:
            _confusions[key] = search(examples, settings)
        return _confusions[key]

    monkeypatch.setattr(augmenting, "confused_classes", remembered)


@pytest.fixture(autouse=True)
def _few_bootstrap_rounds(request, monkeypatch):
    if not request.node.get_closest_marker("full_bootstrap"):
        monkeypatch.setattr(resampling, "_ROUNDS", 10)
