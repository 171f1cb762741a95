from typing import Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json
from models.tasks.retrieval import spec as matching


class ModelSpec(matching.ModelSpec):
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of the backbone's features that each training step leaves out."""


class TrainSpec(spec.TrainSpec):
    loss: Literal["multi_similarity", "contrastive", "triplet", "smooth_triplet"] = "multi_similarity"
    """Multi-similarity, supervised contrastive, or the triplet loss with a hinge or with softplus."""
    miner_margin: float | None = Field(0.1, ge=0, le=2)
    """A pair is left out if it is easier, by this much cosine similarity, than the hardest of the other kind. Null
    trains on all pairs."""
    margin: float = Field(0.3, ge=0, le=2)
    """The triplet loss's margin, in Euclidean distance between embeddings."""
    temperature: float = Field(0.1, ge=0.01, le=10)
    """The contrastive loss's temperature."""
    lda_start: bool = False
    """Whether the projection starts as the linear discriminant analysis of the cached features, even with a parent."""


class Spec(matching.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    train: TrainSpec = Field(default_factory=TrainSpec)


_CROPS = {"min_area": 0.4, "stretch": 4 / 3, "colour": 0.2}

PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"frozen": True, "dropout": 0.2, "layers": 6, "centre_sigma": 0.25},
        "data": {"batch_size": 128, "size_range": [168, 224], "view_budget": 1000, "augment": _CROPS | {"flip": 0.0}},
        "train": {
            "epochs": 20,
            "min_steps": 200,
            "lda_start": True,
            "lr": 2e-3,
            "validate_every": 5,
            # With a few images a class, a linear head overfits if it trains on hard pairs alone.
            "loss": "contrastive",
            "temperature": 0.3,
            "miner_margin": None,
        },
    },
    "accurate": {
        "data": {"size_range": [224, 224], "augment": _CROPS | {"min_area": 0.25, "colour": 0.3, "erase": 0.5}},
        "train": {
            "epochs": 40,
            "min_steps": 600,
            "head_epochs": 20,
            "lr": 1e-4,
            "backbone_lr_scale": 0.1,
            "clip_norm": 1.0,
            "validate_every": 2,
        },
    },
    "edge": {
        "model": {"backbone": spec.MOBILE_BACKBONE, "all_stages": True, "centre_sigma": 0.25, "embedding_size": 128},
        "data": {"size_range": [112, 160], "augment": _CROPS},
        "train": {
            "epochs": 10,
            "min_steps": 200,
            "head_epochs": 10,
            "lda_start": True,
            "lr": 3e-4,
            "backbone_lr_scale": 0.2,
            # The LDA was solved for the pretrained statistics, and a dataset's own would undo it.
            "frozen_norms": True,
            "warmup": 0.1,
            "validate_every": 5,
            "precision": "mixed",
        },
    },
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None, "embedding_size": 32},
        "data": {"image_size": 32, "batch_size": 16},
        "train": {"epochs": 4, "min_steps": 60, "lr": 3e-3},
    },
}

ON_GPU: Json = {"train": {"epochs": 40, "min_steps": 500, "clip_norm": 1.0}}

MEGABYTES = {"fast": 93, "accurate": 87, "edge": 6.2, "tiny": 1.5}
