"""Distillation by softened probabilities (Hinton et al. 2015)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from models.pipeline import Network, Teaching, Tensors

_UNLABELLED = -100


def divergence(logits: Tensor, taught: Tensor, temperature: float) -> Tensor:
    """Along axis 1, and only over the teacher's classes: of any others it has nothing to say."""
    student, teacher = ((each[:, : taught.shape[1]] / temperature).log_softmax(1) for each in (logits, taught))
    # The square keeps the gradient's size the same at any temperature.
    return temperature**2 * (teacher.exp() * (teacher - student)).sum(1)


class SoftLabels(Teaching):
    def lessons(self, teacher: Network, raw: Tensors) -> list[Tensors]:
        return [{"logits": logits} for logits in raw["logits"].float()]

    def losses(self, student: Network, features: Tensors, lessons: list[Tensors], labels: list[Tensors]) -> Tensors:
        logits = student.head(features)["logits"].float()
        taught = torch.stack([lesson["logits"] for lesson in lessons])
        none = torch.full((), _UNLABELLED, device=logits.device)
        truth = torch.stack([label.get("label", none) for label in labels])
        weights = torch.where(truth == _UNLABELLED, 1.0, self.settings.weight) * (truth < taught.shape[1])
        smoothing = self.student.spec.train.label_smoothing
        own = F.cross_entropy(logits, truth, ignore_index=_UNLABELLED, reduction="none", label_smoothing=smoothing)
        return {
            "teacher": (weights * divergence(logits, taught, self.settings.temperature)).mean(),
            "cross_entropy": ((1 - weights) * own).mean(),
        }
