from typing import Self

from torch import nn

from models.core.config import ModelConfig
from models.nets.backbones import Backbone, build_backbone
from models.nets.weights import WeightSource
from models.tasks.classification.network import LinearClassifier


class Classifier(LinearClassifier):
    backbone: Backbone

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        backbone = build_backbone(config.spec.model, config.spec.data.image_size, "vector", weights)
        super().__init__(config, backbone, backbone.channels[0])
        nn.init.zeros_(self.linear.bias)
        self._frozen_norms = config.spec.train.frozen_norms and config.spec.model.weights is not None

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self._frozen_norms:
            self.backbone.keep_norm_statistics()
        return self
