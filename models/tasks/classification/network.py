"""The loss and the output that all classifiers share."""

from collections.abc import Iterable

from torch import nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.standardise import Standardise
from models.pipeline import Network

PROBS_OUTPUT = {"probs": "The probability of each of `classes`, as [batch, classes]."}


class SoftmaxClassifier(Network):
    """A network whose head gives `logits`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.label_smoothing = config.spec.train.label_smoothing

    def decode(self, raw: Tensors) -> Tensors:
        return {"probs": raw["logits"].float().softmax(1)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        logits = self.head(features)["logits"].float()
        return {"cross_entropy": F.cross_entropy(logits, targets["classes"], label_smoothing=self.label_smoothing)}


class LinearClassifier(SoftmaxClassifier):
    """A backbone's vector, standardised, and one linear layer. On a frozen backbone this is logistic regression."""

    def __init__(self, config: ModelConfig, backbone: nn.Module, width: int) -> None:
        super().__init__(config)
        self.backbone = backbone
        self.standardise = Standardise(width)
        self.linear = nn.Linear(width, len(config.classes))
        if config.spec.model.frozen or config.spec.train.head_epochs:
            # Training never changes weights in directions that no training feature has, so random ones would stay.
            nn.init.zeros_(self.linear.weight)

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(batch["0"] for batch in features)

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.linear(self.standardise(features["0"]))}
