from torch.nn import functional as F

from models.core.tensors import Tensors
from models.pipeline import Distiller, Network
from models.tasks.classification.distiller import divergence
from models.tasks.segmentation.segformer.network import Segformer


class PixelDistiller(Distiller):
    """The student learns the teacher's softened class probabilities, in each cell of its own logits."""

    def teacher_targets(self, teacher: Network, raw: Tensors) -> Tensors:
        return {"logits": raw["logits"].float()}

    def losses(self, student: Network, features: Tensors, teacher_targets: Tensors, targets: Tensors) -> Tensors:
        assert isinstance(student, Segformer)
        logits, weight = student.head(features)["logits"].float(), self.settings.weight
        taught = F.interpolate(teacher_targets["logits"], logits.shape[2:], mode="bilinear")
        apart = divergence(logits, taught, self.settings.temperature).mean((1, 2))
        # An unlabelled sample's pixels are all ignored, so the student's own losses are means over the other samples.
        label_weights = (1 - weight) * targets["labelled"].float()
        own = {name: loss * label_weights.mean() for name, loss in student.loss(logits, targets["mask"]).items()}
        return {"teacher": (apart * (1 - label_weights)).mean()} | own
