import pytest

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.data.dataset import Dataset
from models.pipeline import load_pipeline
from models.tasks import PIPELINES
from tests.support.jobs import Yard
from tests.support.writing import page_set, word_set


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    return Yard(tmp_path_factory.mktemp("yard"), page_set(tmp_path_factory.mktemp("pages")), "text_detection")


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    return Yard(tmp_path_factory.mktemp("yard"), word_set(tmp_path_factory.mktemp("words")), "text_recognition")


@pytest.fixture
def resolved():
    """Gives the config and the dataset with which a tiny run on a yard would start."""

    def resolve(yard, **spec):
        entry = next(entry for entry in PIPELINES.values() if entry.task.name == yard.task)
        dataset, completed = Dataset(yard.dataset), complete_spec(entry, "train", {"preset": "tiny"} | spec).spec
        config = ModelConfig(entry, entry.spec.model_validate(completed), dataset.manifest.classes)
        return load_pipeline(entry).resolve(config, dataset), dataset

    return resolve
