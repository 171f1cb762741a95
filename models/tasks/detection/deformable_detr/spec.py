from models.core.validation import merged
from models.tasks.detection.detr import spec as shared

Spec = shared.Spec

_ACCURATE = {
    "model": {"queries": 300, "dropout": 0.1},
    "train": {"epochs": 50, "min_steps": 10_000, "decay_at": [0.8], "sampling_lr_scale": 0.1},
}
PRESETS = merged(shared.PRESETS, {"accurate": _ACCURATE})

ON_GPU = shared.ON_GPU

MEGABYTES = {"fast": 90, "accurate": 163, "edge": 8.8, "tiny": 1.7}
