"""The settings that all detectors share."""

from pydantic import Field

from models.core import spec


class ModelSpec(spec.ModelSpec):
    max_detections: int | None = Field(None, ge=1, le=3000)
    """K, the detections given for each image. Null is 100, or more where the training images are crowded."""


class AugmentSpec(spec.DenseAugmentSpec):
    scale: float = Field(0.0, ge=0, le=0.9)
    """Scale jitter: after the crop, objects grow or shrink by up to this share."""
    mosaic: spec.Fraction = 0.0
    """The chance that an input shows parts of four images. Never on cached features, or in the last 15% of epochs."""


class DataSpec(spec.TiledDataSpec):
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
