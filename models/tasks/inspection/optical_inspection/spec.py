from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json


class ModelSpec(spec.ModelSpec):
    stride: Literal[4, 8, 16, 32] = 8
    """The side, in input pixels, of the cells that are compared. Larger cells bear more misalignment."""
    width: int = Field(48, ge=4, le=1024)
    """The channels of the layers that follow the backbone."""
    embedding_size: int = Field(16, ge=1, le=1024)
    """The length of each cell's embedding."""


class DataSpec(spec.DenseDataSpec):
    defect_share: float | None = Field(0.5, gt=0, lt=1)
    """The share of each batch that is defective; the rarer kind is repeated. Null takes the pairs as they come."""


class TrainSpec(spec.TrainSpec):
    margin: float = Field(2.0, gt=0, le=100)
    """The distance that a defect is trained to reach. Good pairs are trained towards 0."""
    false_pass_rate: float = Field(0.01, ge=0, lt=1)
    """The largest share of the val split's defects that the threshold may pass."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


# No preset crops, since a crop may leave the defect out.
PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"backbone": "resnet18", "frozen": True},
        "data": {"size_range": [128, 256], "view_budget": 1200, "augment": {"colour": 0.1}},
        "train": {"epochs": 10, "min_steps": 400, "lr": 3e-3, "validate_every": 2},
    },
    "accurate": {
        "model": {"backbone": "resnet50", "width": 128},
        "data": {"size_range": [128, 512], "augment": {"colour": 0.2}},
        "train": {"epochs": 30, "min_steps": 1000, "head_epochs": 5, "head_lr": 3e-3, "lr": 5e-4, "validate_every": 2},
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "width": 32},
        "data": {"size_range": [128, 256], "augment": {"colour": 0.1}},
        "train": {"epochs": 6, "min_steps": 300, "head_epochs": 4, "head_lr": 3e-3, "lr": 1e-3, "validate_every": 2},
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "width": 16},
        "data": {"image_size": 32, "batch_size": 16},
        "train": {"epochs": 4, "min_steps": 60, "lr": 3e-3},
    },
}

ON_GPU: Json = {"data": {"batch_size": 128}, "train": {"epochs": 30, "min_steps": 400}}

MEGABYTES = {"fast": 2.9, "accurate": 6.9, "edge": 0.24, "tiny": 0.27}
