"""The settings that all detectors share."""

from pydantic import Field

from models import spec


class ModelSpec(spec.ModelSpec):
    max_detections: int | None = Field(None, ge=1, le=3000)
    """K, the detections given for each image. Null is 100, or more where the training images are crowded."""


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: spec.TiledDataSpec = Field(default_factory=spec.TiledDataSpec)
