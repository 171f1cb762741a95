from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json


class ModelSpec(spec.ModelSpec):
    decoder: Literal["mlp", "fpn"] = "mlp"
    """SegFormer's own, or a feature pyramid of separable convolutions, which suits a mobile backbone."""
    width: int = Field(128, ge=8, le=1024)
    """Channels of the decoder."""


class DataSpec(spec.TiledDataSpec):
    tile: spec.Tile | spec.Size | Literal["auto"] | None = "auto"  # type: ignore[assignment]
    """Tiles, or only their size, or null for whole images. "auto" tiles where that keeps thin classes."""
    overlap: float = Field(0.125, ge=0, le=0.75)
    """Where `tile` doesn't say, the least share of a tile's side that it has in common with its neighbour."""


class TrainSpec(spec.TrainSpec):
    class_balance: spec.Fraction = 0.5
    """A class's pixels are weighted by its rarity to this power: 0 counts all pixels alike, and 1 all classes."""
    iou_weight: float = Field(1.0, ge=0, le=100)
    """The weight of the soft mean IoU beside the cross-entropy."""
    loss_points: int | None = Field(4096, ge=64, le=2**24)
    """The pixels of each image that the loss is estimated from. Null takes all."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"frozen": True},
        "data": {
            "batch_size": 4,
            "size_range": [224, 256],
            "augment": {"margin": 0.1, "min_area": 0.5, "stretch": 1.2, "colour": 0.1},
        },
        "train": {"epochs": 8, "min_steps": 700, "lr": 5e-3, "validate_every": 4},
    },
    "accurate": {
        "model": {"width": 256},
        "data": {
            "batch_size": 8,
            "size_range": [512, 768],
            "augment": {"margin": 0.25, "min_area": 0.11, "stretch": 1.25, "colour": 0.4},
        },
        "train": {
            "epochs": 60,
            "min_steps": 4000,
            "head_epochs": 8,
            "head_lr": 5e-3,
            "lr": 6e-4,
            "backbone_lr_scale": 0.05,
            "weight_decay": 0.01,
            "loss_points": 16384,
            "clip_norm": 1.0,
            "ema": 0.999,
            "validate_every": 3,
        },
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "decoder": "fpn", "width": 64},
        "data": {
            "batch_size": 8,
            "size_range": [224, 512],
            "augment": {"margin": 0.1, "min_area": 0.4, "stretch": 1.2, "colour": 0.3},
        },
        "train": {
            "epochs": 25,
            "min_steps": 1000,
            "lr": 6e-3,
            "backbone_lr_scale": 0.25,
            "precision": "mixed",
            "validate_every": 5,
        },
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "width": 16},
        "data": {"image_size": 64, "batch_size": 4},
        "train": {"epochs": 4, "min_steps": 40, "lr": 1e-2, "validate_every": 20},
    },
}

ON_GPU: Json = {
    "data": {"batch_size": 32, "size_range": [224, 518]},
    "train": {"epochs": 50, "min_steps": 600, "clip_norm": 1.0},
}

MEGABYTES = {"fast": 87, "accurate": 89, "edge": 5.4, "tiny": 1.5}
