import torch
from torch.nn import functional as F

from models.classifying.teaching import divergence
from models.pipeline import Network, Teaching, Tensors
from models.pipelines.segformer.network import Segformer


class SoftMasks(Teaching):
    """The student learns the teacher's softened class probabilities, in each cell of its own logits."""

    def lessons(self, teacher: Network, raw: Tensors) -> list[Tensors]:
        return [{"logits": logits} for logits in raw["logits"].float()]

    def losses(self, student: Network, features: Tensors, lessons: list[Tensors], labels: list[Tensors]) -> Tensors:
        assert isinstance(student, Segformer)
        logits, weight = student.head(features)["logits"].float(), self.settings.weight
        taught = F.interpolate(torch.stack([lesson["logits"] for lesson in lessons]), logits.shape[2:], mode="bilinear")
        apart = divergence(logits, taught, self.settings.temperature).mean((1, 2))
        rows = [row for row, label in enumerate(labels) if label]
        losses = {"teacher": (apart * apart.new_tensor([weight if label else 1.0 for label in labels])).mean()}
        if rows:
            own = student.loss(logits[rows], torch.stack([labels[row]["mask"] for row in rows]))
            losses |= {name: loss * (1 - weight) * len(rows) / len(labels) for name, loss in own.items()}
        return losses
