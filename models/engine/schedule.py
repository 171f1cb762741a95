"""The learning rate, as a function of the step alone, so that resuming has nothing to restore."""

import math

from models.core.spec import TrainSpec


def lr_factor(train: TrainSpec, step: int, steps: int) -> float:
    """The share of the peak learning rate for `step`, counted from 0, of `steps`."""
    warmup = round(train.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if train.schedule == "cosine":
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
    if train.schedule == "step":
        return train.decay ** sum(step >= share * steps for share in train.decay_at)
    return 1.0
