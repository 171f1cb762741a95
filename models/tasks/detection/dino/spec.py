from pydantic import Field

from models.core.contract import Json
from models.core.spec import Fraction
from models.core.validation import merged
from models.tasks.detection.detr import spec as shared


class TrainSpec(shared.TrainSpec):
    denoising_pairs: int = Field(100, ge=0, le=1000)
    """The most pairs of a positive and a negative denoising query in each image. 0 switches denoising off."""
    box_noise: float = Field(1.0, gt=0, le=2)
    """A positive query's edges move by up to this many half sides, and a negative's by up to twice as many."""
    label_noise: Fraction = 0.25
    """The chance that a denoising query's class is drawn at random."""


class Spec(shared.Spec):
    train: TrainSpec = Field(default_factory=TrainSpec)


_CHANGES: Json = {
    "fast": {"train": {"denoising_pairs": 25}},
    "accurate": {
        "model": {"queries": 900, "feedforward": 2048},
        "train": {"epochs": 12, "min_steps": 5000, "lr": 1e-4, "decay_at": [11 / 12]},
    },
    "edge": {"train": {"denoising_pairs": 50}},
    "tiny": {"train": {"denoising_pairs": 8}},
}
PRESETS = merged(shared.PRESETS, _CHANGES)

ON_GPU = shared.ON_GPU

MEGABYTES = {"fast": 90, "accurate": 188, "edge": 8.9, "tiny": 1.7}
