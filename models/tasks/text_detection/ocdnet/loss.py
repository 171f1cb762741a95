"""DBNet's three losses. All maps are [batch, height, width]."""

import torch
from torch import Tensor
from torch.nn import functional as F

from models.core.tensors import Tensors
from models.tasks.text_detection.ocdnet.selection import largest
from models.tasks.text_detection.ocdnet.spec import TrainSpec

STEEPNESS = 50
_LEAST_NEGATIVES = 0.01
"""At least this share of the pixels are mined as negatives, so that images without text have a loss too."""


def binarisation_losses(logits: Tensor, threshold: Tensor, wanted: Tensors, train: TrainSpec) -> Tensors:
    core, counted, near = wanted["core"].float(), wanted["counted"], wanted["near"]
    binary = (STEEPNESS * (logits.sigmoid() - threshold)).sigmoid() * counted
    distance = ((threshold - wanted["threshold"]).abs() * near).sum() / near.sum().clamp(min=1)
    return {
        "text_map": train.map_weight * mined_cross_entropy(logits, wanted["core"], counted, train.negative_ratio),
        "threshold_map": train.threshold_weight * distance,
        "binary_map": 1 - (2 * (binary * core).sum() + 1) / (binary.sum() + core.sum() + 1),
    }


def mined_cross_entropy(logits: Tensor, core: Tensor, counted: Tensor, ratio: float) -> Tensor:
    """Hard negative mining: the mean over all text pixels and the background pixels with the highest loss."""
    losses = F.binary_cross_entropy_with_logits(logits, core.float(), reduction="none")
    background = counted & ~core
    positives = core.sum()
    wanted = (ratio * positives.double()).clamp(min=_LEAST_NEGATIVES * core.numel()).long()
    negatives = torch.minimum(wanted, background.sum())
    weights = largest(losses.detach(), background, negatives) + core
    return (losses * weights).sum() / (positives + negatives).clamp(min=1)
