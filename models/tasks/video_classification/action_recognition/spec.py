from typing import Literal, Self

from pydantic import Field, model_validator

from models.core import spec
from models.core.contract import Json
from models.tasks.classification.spec import TrainSpec

_MOST_PIXELS = 2**28


class ModelSpec(spec.ModelSpec):
    streams: Literal["rgb", "flow", "joint"] = "rgb"
    """What the model sees. Flow needs a dataset with u and v folders."""
    temporal: Literal["frames", "triplets", "2d", "3d"] = "frames"
    """Where frames meet: in the head (any backbone), in threes as the first layer's channels and then in the head, all
    as the first layer's channels, or in a ResNet inflated to 3D."""
    dropout: float = Field(0.0, ge=0, lt=1)

    @model_validator(mode="after")
    def _3d_needs_a_resnet(self) -> Self:
        if self.temporal == "3d" and self.backbone == spec.MOBILE_BACKBONE:
            raise ValueError('temporal "3d" needs a ResNet. Set backbone to resnet18, or leave temporal out')
        return self


class AugmentSpec(spec.AugmentSpec):
    flip: spec.Fraction = 0.0
    """The chance of a left-right mirror, which also turns the flow."""


class DataSpec(spec.ImageDataSpec):
    frames: int = Field(8, ge=1, le=256)
    """The pictures in a clip."""
    flow_frames: int = Field(10, ge=1, le=256)
    """The frames of optical flow in a clip."""
    sampling: Literal["spread", "consecutive"] = "spread"
    """A frame from each of equal parts of the window, or frames `frame_step` apart from its middle."""
    frame_step: int = Field(1, ge=1, le=1000)
    window: int | None = Field(None, ge=1, le=1_000_000)
    """The frames that one clip stands for. Null takes a consecutive clip's span, or the longest video up to 300."""
    overlap: float = Field(0.5, ge=0, le=0.95)
    """A video longer than the window is predicted with sliding windows, which overlap by this share."""
    max_windows: int = Field(256, ge=1, le=100_000)
    """Beyond this many, windows are spread further apart."""
    cached_views: int | None = Field(None, ge=1, le=spec.MOST_VIEWS)  # type: ignore[assignment]
    """With a frozen backbone, how many clips of each video are cached. Null takes as many as view_budget allows."""
    view_budget: int = Field(400, ge=1, le=10_000_000)
    """The clips that a null cached_views may come to over all training videos. Each video has at least one."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off, and takes the middle frames."""

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        height, width = self.image_size or (224, 224)
        if max(self.frames, self.flow_frames) * height * width > _MOST_PIXELS:
            raise ValueError(f"A clip may have {_MOST_PIXELS} pixels. Lower frames or image_size")
        return self


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"frozen": True},
        "data": {"batch_size": 32, "image_size": 112, "augment": {"min_area": 0.75, "stretch": 1.1}},
        "train": {"epochs": 20, "min_steps": 200, "lr": 1e-3, "label_smoothing": 0.0, "validate_every": 5},
    },
    "accurate": {
        "model": {"backbone": "resnet18", "temporal": "3d", "dropout": 0.5},
        "data": {"image_size": 224, "frames": 16, "batch_size": 16, "augment": {"min_area": 0.5, "stretch": 4 / 3}},
        "train": {"epochs": 30, "min_steps": 600, "lr": 2e-4, "warmup": 0.1},
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "temporal": "triplets", "dropout": 0.3},
        "data": {"batch_size": 8, "image_size": 128, "frames": 12, "augment": {"min_area": 0.6, "stretch": 1.2}},
        "train": {"epochs": 20, "min_steps": 380, "lr": 5e-4, "warmup": 0.1, "validate_every": 5},
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "temporal": "3d"},
        "data": {"image_size": 32, "frames": 4, "flow_frames": 4, "batch_size": 8},
        "train": {"epochs": 4, "min_steps": 60, "lr": 3e-3},
    },
}

ON_GPU: Json = {"train": {"epochs": 30, "min_steps": 300, "clip_norm": 1.0}}

MEGABYTES = {"fast": 86, "accurate": 133, "edge": 5.1, "tiny": 4.1}
