from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json
from models.tasks.retrieval import spec as matching


class ModelSpec(matching.ModelSpec):
    last_stride: Literal[1, 2] = 1
    """The stride of a ResNet's last stage. 1 keeps more detail, for about 1.7 times the work."""
    neck: bool = True
    """Whether a batch norm stands between the triplet loss and the embedding."""


class TrainSpec(spec.TrainSpec):
    label_smoothing: spec.Fraction = 0.1
    """The share of each label that the identity loss spreads over all identities."""
    margin: float = Field(0.3, ge=0, le=100)
    """The triplet loss's margin, in Euclidean distance before the neck."""
    triplet_weight: float = Field(1.0, ge=0, le=100)
    """The weight of the triplet loss; that of the identity loss is 1."""
    centre_weight: float = Field(5e-4, ge=0, le=100)
    """The weight of the centre loss."""


class Spec(matching.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


# An identity may be a character or a number plate, whose mirror image is another, so only `accurate` flips.
_CROPS = {"flip": 0.0, "min_area": 0.7, "stretch": 1.25, "colour": 0.1}
_WIDER_CROPS = _CROPS | {"margin": 0.1, "min_area": 0.5, "stretch": 1.3}

PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"backbone": "resnet18", "last_stride": 2},
        "data": {"size_range": [64, 96], "augment": _WIDER_CROPS},
        "train": {"epochs": 6, "min_steps": 700, "lr": 2e-3, "warmup": 0.1, "validate_every": 3},
    },
    "accurate": {
        "model": {"backbone": "resnet50"},
        "data": {"size_range": [128, 181], "augment": {"margin": 0.06, "min_area": 0.65, "erase": 0.5}},
        "train": {
            "epochs": 120,
            "min_steps": 2000,
            "lr": 3.5e-4,
            "warmup": 1 / 12,
            "schedule": "step",
            "decay_at": [1 / 3, 7 / 12],
            "validate_every": 10,
        },
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "all_stages": True, "last_stride": 2, "embedding_size": 128},
        "data": {"size_range": [64, 96], "augment": _WIDER_CROPS},
        "train": {"epochs": 24, "min_steps": 900, "lr": 3e-3, "warmup": 0.1, "validate_every": 6},
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "embedding_size": 32},
        "data": {"image_size": 32, "batch_size": 16, "augment": _CROPS},
        "train": {"epochs": 4, "min_steps": 60, "lr": 3e-3},
    },
}

ON_GPU: Json = {"data": {"batch_size": 128, "size_range": [64, 181]}, "train": {"epochs": 60, "min_steps": 1500}}

MEGABYTES = {"fast": 45, "accurate": 96, "edge": 5.6, "tiny": 1.5}
