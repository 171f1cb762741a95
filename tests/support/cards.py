"""Cards for building a network without a dataset."""

from models.card import ModelCard
from models.catalogue import PIPELINES
from models.completion import complete_spec

_DETAILS = {"training_shares": {"a": 0.7, "b": 0.2, "c": 0.1}, "lights": []}


def tiny_card(pipeline, **sections):
    """The `tiny` preset with three classes, on images of 64 pixels a side."""
    entry = PIPELINES[pipeline]
    given = {"preset": "tiny", "data": {"image_size": 64}} | sections
    spec = entry.spec.model_validate(complete_spec(entry, "train", given).spec)
    return ModelCard(pipeline, spec, ["a", "b", "c"], _DETAILS)
