from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from models.core import spec
from models.core.contract import Json

MOST_CELLS = 2048
Metres = Annotated[float, Field(ge=-1e5, le=1e5)]
Length = Annotated[float, Field(ge=0.01, le=1000)]
Width = Annotated[int, Field(ge=4, le=1024)]


class Anchor(spec.Section):
    size: tuple[Length, Length, Length]
    """Length, width and height."""
    z: Metres
    """The height of the centre."""
    matched: spec.Fraction = 0.5
    """An anchor learns an object from this IoU up. Each object also gets its best anchor."""
    unmatched: spec.Fraction = 0.35
    """An anchor learns background below this IoU."""


class ModelSpec(spec.ModelSpec):
    backbone: Literal["pillars"] = "pillars"
    weights: None = None
    """There are no pretrained weights."""
    frozen: Literal[False] = False
    pillar_size: Length | None = None
    """The side of a pillar. Null takes the size that gives `grid` squared pillars over data.range."""
    grid: int = Field(464, ge=8, le=MOST_CELLS)
    pillar_width: Width = 64
    """The features of each pillar."""
    widths: list[Width] = Field([64, 128, 256], min_length=1, max_length=4)
    """Each stage's channels. Every stage halves the grid, and anchors lie on the first one's."""
    depths: list[Annotated[int, Field(ge=0, le=16)]] = Field([3, 5, 5], min_length=1, max_length=4)
    """The convolutions after each stage's first."""
    neck_width: Width = 128
    """The channels that each stage gives the head."""
    anchors: dict[str, Anchor] = Field({}, max_length=100)
    """By class. One that is left out takes the median of its training objects."""
    max_detections: int = Field(1024, ge=1, le=8192)
    """The boxes that leave the graph, before NMS."""
    min_score: spec.Fraction = 0.02
    nms_iou: spec.Fraction = 0.01
    """Of two boxes that overlap more than this from above, whatever their classes, the weaker is dropped."""

    @model_validator(mode="after")
    def _a_depth_for_each_stage(self) -> Self:
        if len(self.widths) != len(self.depths):
            raise ValueError("Give as many depths as widths")
        return self


class AugmentSpec(spec.Section):
    paste: int = Field(15, ge=0, le=200)
    """Objects from other training frames are pasted in, until each class has up to this many."""
    flip: spec.Fraction = 0.5
    """The chance of a left-right mirror."""
    rotate: float = Field(45, ge=0, le=180)
    """Degrees about the sensor."""
    scale: float = Field(0.05, ge=0, le=0.5)


class DataSpec(spec.DataSpec):
    batch_size: int = Field(4, ge=1, le=256)
    range: tuple[Metres, Metres, Metres, Metres, Metres, Metres] | None = None
    """The least x, y and z, then the most. Null covers the training objects. x and y grow to fit whole cells."""
    max_points: int | None = Field(None, ge=16, le=2**21)
    """The points that the network takes. Null leaves room for the largest of 32 training clouds."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.range and any(low >= high for low, high in zip(self.range[:3], self.range[3:], strict=True)):
            raise ValueError("In range, give the least x, y and z, and then larger values for the most")
        return self


class TrainSpec(spec.TrainSpec):
    head_epochs: Literal[0] = 0


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


_TRAIN: Json = {"lr": 3e-3, "weight_decay": 0.01, "clip_norm": 10}
_GENTLE: Json = {"batch_size": 2, "augment": {"paste": 8, "rotate": 10, "scale": 0.03}}
_SHORT: Json = _TRAIN | {"epochs": 4, "min_steps": 1800, "lr": 5e-3, "warmup": 0.1, "validate_every": 2}
PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"grid": 208, "pillar_width": 32, "widths": [32, 64, 96], "depths": [1, 2, 2], "neck_width": 32},
        "data": _GENTLE,
        "train": _SHORT,
    },
    "accurate": {"train": _TRAIN | {"epochs": 80, "min_steps": 4000, "warmup": 0.4, "validate_every": 5}},
    "edge": {
        "model": {"grid": 176, "pillar_width": 16, "widths": [24, 48], "depths": [1, 2], "neck_width": 24},
        "data": _GENTLE,
        "train": _SHORT | {"epochs": 8},
    },
    "tiny": {
        "model": {
            "grid": 32,
            "pillar_width": 8,
            "widths": [16, 16],
            "depths": [1, 1],
            "neck_width": 8,
            "max_detections": 64,
        },
        "data": {"augment": {"paste": 3, "rotate": 10}},
        "train": _TRAIN | {"epochs": 4, "min_steps": 60, "lr": 1e-2},
    },
}

ON_GPU: Json = {"data": {"batch_size": 16}, "train": {"epochs": 40, "min_steps": 1800}}

MEGABYTES = {"fast": 1.6, "accurate": 19, "edge": 0.27, "tiny": 0.039}
