from torch.nn import functional as F

from models.core.tensors import Tensors
from models.pipeline import Network
from models.tasks.classification.distiller import LogitDistiller, divergence
from models.tasks.segmentation.segformer.network import Segformer


class PixelDistiller(LogitDistiller):
    """The student learns the teacher's softened class probabilities, in each cell of its own logits."""

    def losses(self, student: Network, features: Tensors, teacher_targets: Tensors, targets: Tensors) -> Tensors:
        assert isinstance(student, Segformer)
        logits, weight = student.head(features)["logits"].float(), self.settings.weight
        teacher_logits = F.interpolate(teacher_targets["logits"], logits.shape[2:], mode="bilinear")
        distance = divergence(logits, teacher_logits, self.settings.temperature).mean((1, 2))
        # An unlabelled sample's pixels are all ignored, so the student's own losses are means over the other samples.
        label_weights = (1 - weight) * targets["labelled"].float()
        own = {name: loss * label_weights.mean() for name, loss in student.loss(logits, targets["mask"]).items()}
        return {"teacher": (distance * (1 - label_weights)).mean()} | own
