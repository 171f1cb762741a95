from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json

COLUMN_PIXELS = 4
"""The network reads one step of its sequence from this many pixels of the input's width."""


class ModelSpec(spec.ModelSpec):
    growing = ("max_length",)

    rectifier: bool = False
    """Straighten curved and tilted text first, with a learned thin-plate spline."""
    control_points: int = Field(20, ge=4, le=64, multiple_of=2)
    """The rectifier's points, half along the top of the text and half along its bottom."""
    width: int = Field(128, ge=16, le=1024, multiple_of=16)
    """Channels of the sequence and of the decoder."""
    context: Literal["lstm", "convolution"] = "lstm"
    """How a step sees its neighbours: by bidirectional LSTMs, or by convolutions, which any accelerator can run."""
    depth: int = Field(1, ge=0, le=4)
    """The number of those layers."""
    dropout: float = Field(0.1, ge=0, lt=1)
    """The share of the sequence's values that is dropped in training."""
    decoder: Literal["ctc", "attention"] = "ctc"
    """CTC reads all steps at once. Attention writes one character after another, and needs more data."""
    decoder_depth: int = Field(1, ge=1, le=6)
    """Layers of the attention decoder."""
    max_length: int | None = Field(None, ge=1, le=1024)
    """The most characters that a training text may have, and that attention writes. Null takes the longest text's."""


class AugmentSpec(spec.AugmentSpec):
    flip: spec.Fraction = 0.0
    """The chance of a left-right mirror, which ruins most scripts."""
    warp: float = Field(0.12, ge=0, le=0.5)
    """Each corner moves by up to this share of the height, which shifts, tilts and slants the text."""
    margin: spec.Fraction = 0.15
    """The crop grows by up to this share of its width and height."""
    blur: float = Field(0.03, ge=0, le=0.2)
    """Half of the images are blurred, by a radius of up to this share of the height."""
    ink: float = Field(2.0, ge=1, le=5)
    """Strokes get bolder or fainter, by a gamma between this and its inverse."""
    noise: float = Field(0.04, ge=0, le=0.5)
    """Noise has a deviation of up to this share of the range from the darkest pixel to the lightest."""


class DataSpec(spec.ImageDataSpec):
    resize: Literal["stretch", "pad"] = "stretch"  # type: ignore[assignment]
    """`pad` keeps a narrow image's shape and repeats its last column, which suits lines of very different lengths."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)


_TRAIN = {"lr": 4e-3, "clip_norm": 5.0, "warmup": 0.1, "validate_every": 3}

PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"backbone": "text_small", "weights": None},
        "data": {"batch_size": 16},
        "train": _TRAIN | {"epochs": 12, "min_steps": 3000},
    },
    "accurate": {
        "model": {"backbone": "text_resnet", "weights": None, "rectifier": True, "width": 512, "depth": 2},
        "data": {"batch_size": 64, "augment": {"colour": 0.3}},
        "train": _TRAIN | {"epochs": 50, "min_steps": 10_000, "lr": 7e-4, "ema": 0.999},
    },
    "edge": {
        "model": {"backbone": "text_small", "weights": None, "context": "convolution", "depth": 2},
        "data": {"batch_size": 16},
        "train": _TRAIN | {"epochs": 12, "min_steps": 3000},
    },
    "tiny": {
        "model": {"backbone": "text_tiny", "weights": None, "width": 32, "dropout": 0.0},
        "data": {"batch_size": 8, "augment": None},
        "train": _TRAIN | {"epochs": 4, "min_steps": 150, "lr": 1e-2, "validate_every": 2},
    },
}

ON_GPU: Json = {"data": {"batch_size": 256}, "train": {"epochs": 60, "min_steps": 3000}}

MEGABYTES = {"fast": 1.1, "accurate": 193, "edge": 1.4, "tiny": 0.2}
