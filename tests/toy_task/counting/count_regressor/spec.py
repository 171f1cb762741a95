from pydantic import Field

from models.core import spec
from models.core.contract import Json


class Spec(spec.Spec):
    data: spec.ImageDataSpec = Field(default_factory=spec.ImageDataSpec)


PRESETS: dict[str, Json] = {
    "fast": {"model": {"frozen": True}},
    "accurate": {"train": {"epochs": 30, "lr": 1e-4}},
    "edge": {"model": {"backbone": "resnet18"}},
    "tiny": {
        "model": {"backbone": "test_resnet", "weights": None},
        "data": {"image_size": 32, "batch_size": 16},
        "train": {"epochs": 40, "lr": 5e-3, "validate_every": 10},
    },
}
ON_GPU: Json = {"data": {"batch_size": 64}, "train": {"epochs": 20, "min_steps": 200}}

MEGABYTES = {"fast": 86, "accurate": 86, "edge": 45, "tiny": 1.5}
