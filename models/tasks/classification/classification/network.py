"""A backbone's vector, standardised, and one linear layer. On a frozen backbone this is logistic regression."""

from collections.abc import Iterable

from torch import nn

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import build_backbone
from models.nets.standardise import Standardise
from models.nets.weights import WeightSource
from models.tasks.classification.network import Softmax


class Classifier(Softmax):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config)
        self.backbone = backbone = build_backbone(config.spec.model, config.spec.data.image_size, "vector", weights)
        self.standardise = Standardise(backbone.channels[0])
        self.linear = nn.Linear(backbone.channels[0], len(config.classes))
        if config.spec.model.frozen or config.spec.train.head_epochs:
            # Gradients never remove the part of a random start that lies outside the span of the training features.
            nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.linear.bias)

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(batch["0"] for batch in features)

    def head(self, features: Tensors) -> Tensors:
        return {"logits": self.linear(self.standardise(features["0"]))}
