"""The loss and the output that all classifiers share."""

from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.pipeline import Network

PROBS_OUTPUT = {"probs": "The probability of each of `classes`, as [batch, classes]."}


class Softmax(Network):
    """A network whose head gives `logits`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.label_smoothing = config.spec.train.label_smoothing

    def decode(self, raw: Tensors) -> Tensors:
        return {"probs": raw["logits"].float().softmax(1)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        logits = self.head(features)["logits"].float()
        return {"cross_entropy": F.cross_entropy(logits, targets["classes"], label_smoothing=self.label_smoothing)}
