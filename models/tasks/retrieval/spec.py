"""The settings that ml_recog and re_identification share."""

from typing import Self

from pydantic import Field, model_validator

from models.core import spec


class AugmentSpec(spec.DenseAugmentSpec):
    erase: spec.Fraction = 0.0
    """The chance that a rectangle of 2% to 40% of the image is blanked."""


class DataSpec(spec.DenseDataSpec):
    batch_size: int = Field(64, ge=4, le=4096)
    """Samples in one forward pass on one device: a multiple of images_per_class."""
    images_per_class: int = Field(4, ge=2, le=64)
    """How many images of each class a batch has."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""

    @property
    def batch_multiple(self) -> int:
        return self.images_per_class

    @model_validator(mode="after")
    def _whole_classes(self) -> Self:
        if self.batch_size % self.images_per_class or self.batch_size == self.images_per_class:
            raise ValueError(f"Make batch_size two or more times images_per_class, which is {self.images_per_class}")
        return self


class ModelSpec(spec.ModelSpec):
    fixed = (*spec.ModelSpec.fixed, "all_stages")

    embedding_size: int = Field(256, ge=2, le=4096)
    """The length of the embedding."""
    layers: int = Field(1, ge=1, le=8)
    """How many blocks of a plain vision transformer feed it. Earlier ones keep more of the colours."""
    all_stages: bool = False
    """Whether the mean of every stage of any other backbone feeds it, in place of the vector before its classifier."""
    centre_sigma: float | None = Field(None, ge=0.1, le=100)
    """With a plain vision transformer or all_stages, places count by a Gaussian around the image's centre, whose sigma
    is this share of the side. A transformer then also gives its patches' standard deviation, and all_stages also the
    plain means. Null takes only plain means."""


class ReRankingSpec(spec.Section):
    k1: int = Field(20, ge=1, le=200)
    """The size of the neighbourhoods in which two images must each find the other."""
    k2: int = Field(6, ge=1, le=200)
    """How many nearest images, an image's own included, have their neighbourhoods averaged."""
    cosine_weight: spec.Fraction = 0.3
    """The weight of the cosine distance in the final one. The Jaccard distance has the rest."""


class MatchingSpec(spec.Section):
    top_k: int = Field(5, ge=1, le=1000)
    """How many matches infer and predict.py list."""
    kept_references: int = Field(20_000, ge=0, le=100_000)
    """The most references whose embeddings and names are stored in the model, to match against where there are none."""
    re_ranking: ReRankingSpec | None = None
    """k-reciprocal re-ranking, in scores and in answers; {} takes its defaults."""


class Spec(spec.Spec):
    data: DataSpec = Field(default_factory=DataSpec)
    matching: MatchingSpec = Field(default_factory=MatchingSpec)
