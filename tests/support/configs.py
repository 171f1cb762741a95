"""Cards for building a network without a dataset."""

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.tasks import PIPELINES

_DETAILS = {"training_shares": {"a": 0.7, "b": 0.2, "c": 0.1}, "lights": []}


def tiny_config(pipeline, **sections):
    """The `tiny` preset with three classes, on images of 64 pixels a side."""
    entry = PIPELINES[pipeline]
    given = {"preset": "tiny", "data": {"image_size": 64}} | sections
    spec = entry.spec.model_validate(complete_spec(entry, "train", given).spec)
    return ModelConfig(PIPELINES[pipeline], spec, ["a", "b", "c"], _DETAILS)
