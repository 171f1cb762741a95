"""Distillation by softened probabilities (Hinton et al. 2015)."""

from torch import Tensor
from torch.nn import functional as F

from models.core.tensors import Tensors
from models.pipeline import Distiller, Network


def divergence(logits: Tensor, taught: Tensor, temperature: float) -> Tensor:
    """Along axis 1, and only over the teacher's classes: of any others it has nothing to say."""
    student, teacher = ((each[:, : taught.shape[1]] / temperature).log_softmax(1) for each in (logits, taught))
    # The square keeps the gradient's size the same at any temperature.
    return temperature**2 * (teacher.exp() * (teacher - student)).sum(1)


class LogitDistiller(Distiller):
    def teacher_targets(self, teacher: Network, raw: Tensors) -> Tensors:
        return {"logits": raw["logits"].float()}

    def losses(self, student: Network, features: Tensors, teacher_targets: Tensors, targets: Tensors) -> Tensors:
        logits, taught, classes = (
            student.head(features)["logits"].float(),
            teacher_targets["logits"],
            targets["classes"],
        )
        # The teacher has all that is unlabelled, its weight of the classes that it knows, and none of the others.
        known, labelled = classes[:, : taught.shape[1]].sum(1), classes.sum(1)
        weights = self.settings.weight * known + (1 - labelled)
        truth, smoothing = classes / labelled[:, None].clamp(min=1e-6), self.student.spec.train.label_smoothing
        own = F.cross_entropy(logits, truth, reduction="none", label_smoothing=smoothing)
        return {
            "teacher": (weights * divergence(logits, taught, self.settings.temperature)).mean(),
            "cross_entropy": ((1 - weights) * own).mean(),
        }
