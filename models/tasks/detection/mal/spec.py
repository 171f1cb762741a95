from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json


class ModelSpec(spec.ModelSpec):
    width: int = Field(64, ge=8, le=1024, multiple_of=8)
    """Channels of the pixel and instance heads."""
    norm: Literal["group", "batch"] = "group"
    """The heads' normalisation. Batch norms fold into the exported convolutions, which suits small devices."""
    mask_threshold: float = Field(0.5, gt=0, lt=1)
    """The probability from which a pixel belongs to the object."""


class AugmentSpec(spec.ImageAugmentSpec):
    margin: float = Field(0.6, gt=0, le=2)
    """Each side of a training crop lies outside the box by a random share of its size, up to this."""
    colour: spec.Fraction = 0.0
    """The student's brightness, contrast and saturation vary by up to this share."""
    grey: spec.Fraction = 0.0
    """The chance that the student sees no colour."""


class DataSpec(spec.DataSpec):
    image_size: spec.Size = (168, 168)
    """What the crop around each box is stretched to: [height, width], or one number. Masks have a quarter of it."""
    resize: Literal["stretch"] = "stretch"
    """How a crop is brought to that size."""
    margin: float = Field(0.25, gt=0, le=2)
    """The share of a box's size by which its crop reaches out on each side, when it is not augmented."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""


class TrainSpec(spec.TrainSpec):
    mil_weight: float = Field(4.0, gt=0, le=1000)
    """The weight of the multiple-instance loss: a mask must touch each row and column of its box, and no other."""
    crf_weight: float = Field(0.5, ge=0, le=1000)
    """The weight of the loss against the student's and teacher's mean mask, as a CRF refines it."""
    crf_warmup_steps: int = Field(100, ge=0, le=1_000_000)
    """Steps over which that weight rises from 0, since the first masks are not worth learning from."""
    crf_iterations: int = Field(10, ge=0, le=1000)
    """Rounds of mean-field refinement."""
    crf_bandwidth: float = Field(0.1, gt=0, le=10)
    """The difference in colour, with channels from 0 to 1, up to which the CRF gives neighbours the same label."""
    teacher_momentum: float = Field(0.99, ge=0, lt=1)
    """The decay of the teacher, which is a moving average of the student."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"frozen": True},
        "data": {"image_size": 224, "batch_size": 8},
        # On few boxes, long training with a weak CRF loss makes the masks worse.
        "train": {"epochs": 4, "min_steps": 200, "lr": 2e-3, "validate_every": 4, "crf_weight": 2.0},
    },
    "accurate": {
        "model": {"backbone": "facebook/dinov2-base", "width": 256},
        "data": {"image_size": 504, "batch_size": 8, "augment": {"colour": 0.4, "grey": 0.2}},
        "train": {
            "epochs": 40,
            "min_steps": 4000,
            "head_epochs": 10,
            "lr": 2e-4,
            "backbone_lr_scale": 0.05,
            "clip_norm": 1.0,
            "validate_every": 4,
            "crf_iterations": 100,
            "teacher_momentum": 0.996,
        },
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "frozen": True, "width": 32, "norm": "batch"},
        "data": {"image_size": 192, "batch_size": 8, "cached_views": 4},
        "train": {"epochs": 8, "min_steps": 400, "lr": 2e-3, "validate_every": 2, "crf_weight": 2.0},
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "width": 16},
        "data": {"image_size": 64, "batch_size": 8},
        "train": {"epochs": 4, "min_steps": 60, "lr": 3e-3, "validate_every": 4, "crf_warmup_steps": 30},
    },
}

ON_GPU: Json = {"data": {"batch_size": 64}, "train": {"epochs": 10, "min_steps": 200, "clip_norm": 1.0}}

MEGABYTES = {"fast": 87, "accurate": 355, "edge": 5.2, "tiny": 1.5}
