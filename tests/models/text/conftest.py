import pytest

from models.card import ModelCard
from models.catalogue import PIPELINES
from models.completion import complete_spec
from models.data.dataset import Dataset
from models.pipeline import load_pipeline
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
    """Gives the card and the dataset with which a tiny run on a yard would start."""

    def resolve(yard, **spec):
        entry = next(entry for entry in PIPELINES.values() if entry.task == yard.task)
        dataset, completed = Dataset(yard.dataset), complete_spec(entry, "train", {"preset": "tiny"} | spec).spec
        card = ModelCard(entry.name, entry.spec.model_validate(completed), dataset.manifest.classes)
        return load_pipeline(entry.name).resolve(card, dataset), dataset

    return resolve
