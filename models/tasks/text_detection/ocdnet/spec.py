from typing import Literal, Self

from pydantic import Field, model_validator

from models.core import spec
from models.core.contract import Json


class ModelSpec(spec.ModelSpec):
    deformable: bool = False
    """Make a ResNet's later stages deformable. They start out as plain ones, so a frozen backbone gains nothing."""
    neck: Literal["fused", "separable"] = "fused"
    """DBNet's pyramid, whose levels are concatenated, or a top-down one of separable convolutions for small devices."""
    width: int = Field(64, ge=16, le=1024, multiple_of=16)
    """Channels of the feature pyramid."""
    shrink_ratio: float = Field(0.4, ge=0.1, le=0.9)
    """The map marks each text's core: its outline, moved inwards by area x (1 - ratio^2) / perimeter."""
    unclip_ratio: float | None = Field(None, gt=0, le=10)
    """A core grows back by its area x ratio / perimeter. Null grows it by as much as `shrink_ratio` took away."""
    map_threshold: float = Field(0.5, gt=0, lt=1)
    """A pixel belongs to a core if the map is above this."""
    score_threshold: spec.Fraction = 0.7
    """The lowest score of a detection, which is the map's mean over its core."""
    max_detections: int = Field(1000, ge=1, le=100_000)
    """The most texts given for one image."""
    outline: Literal["rectangle", "polygon"] | None = None
    """Rotated rectangles, or polygons that follow curved text. Null takes polygons if the training outlines curve."""

    @model_validator(mode="after")
    def _deformable_needs_a_resnet(self) -> Self:
        if self.deformable and self.backbone == spec.MOBILE_BACKBONE:
            raise ValueError("deformable needs a ResNet. Set backbone to resnet18, or leave deformable out")
        return self


class AugmentSpec(spec.DenseAugmentSpec):
    flip: spec.Fraction = 0.0
    """The chance of a left-right mirror."""
    rotate: float = Field(0.0, ge=0, le=180)
    """The image turns by up to this many degrees either way."""


class DataSpec(spec.DenseDataSpec):
    text_height: int = Field(16, ge=4, le=256)
    """A null image_size makes typical text this many pixels high, as far as size_range allows."""
    crop_size: spec.Size | None = None
    """Augmented training takes pieces of this size, mostly around text, from the image as it is at image_size."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if self.crop_size and (self.cached_views or 1) > 1:
            raise ValueError("Cached views are whole images. Set crop_size to null, or cached_views to 1")
        return self


class TrainSpec(spec.TrainSpec):
    map_weight: float = Field(5.0, ge=0, le=1000)
    """The weight of the text map's cross-entropy, where the binary map's Dice loss has 1."""
    threshold_weight: float = Field(10.0, ge=0, le=1000)
    """The weight of the threshold map's L1 loss."""
    negative_ratio: float = Field(3.0, gt=0, le=1000)
    """How many of the hardest background pixels count for each pixel of text."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


_MILD = {"margin": 0.1, "min_area": 0.5, "stretch": 1.2, "colour": 0.2, "rotate": 2}
_FINE_TUNING: Json = {"backbone_lr_scale": 0.25, "clip_norm": 5.0, "validate_every": 5}

PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"backbone": "resnet18", "frozen": True, "shrink_ratio": 0.65},
        "data": {"batch_size": 2, "text_height": 14, "size_range": [256, 704], "view_budget": 200, "augment": _MILD},
        "train": {"epochs": 6, "min_steps": 500, "lr": 6e-3, "clip_norm": 5.0, "validate_every": 3},
    },
    "accurate": {
        "model": {"backbone": "resnet50", "deformable": True, "width": 256},
        "data": {
            "batch_size": 8,
            "text_height": 32,
            "size_range": [640, 1152],
            "crop_size": 640,
            "augment": {"margin": 0.5, "min_area": 0.03, "stretch": 1.2, "colour": 0.2, "rotate": 10},
        },
        "train": _FINE_TUNING | {"epochs": 100, "min_steps": 5000, "lr": 1e-3, "ema": 0.999},
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "neck": "separable", "width": 32, "shrink_ratio": 0.65},
        "data": {"batch_size": 6, "text_height": 14, "size_range": [256, 640], "crop_size": 256, "augment": _MILD},
        "train": _FINE_TUNING | {"epochs": 24, "min_steps": 600, "lr": 8e-3, "validate_every": 8},
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "width": 32, "shrink_ratio": 0.65},
        "data": {"batch_size": 4, "size_range": [64, 128], "augment": None},
        "train": {"epochs": 4, "min_steps": 60, "lr": 2e-2, "clip_norm": 5.0, "validate_every": 2},
    },
}

ON_GPU: Json = {"data": {"batch_size": 16}, "train": {"epochs": 60, "min_steps": 800}}

MEGABYTES = {"fast": 45, "accurate": 104, "edge": 5.2, "tiny": 1.6}
