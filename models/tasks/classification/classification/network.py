from torch import nn

from models.core.config import ModelConfig
from models.nets.backbones import build_backbone
from models.nets.weights import WeightSource
from models.tasks.classification.network import LinearClassifier


class Classifier(LinearClassifier):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        backbone = build_backbone(config.spec.model, config.spec.data.image_size, "vector", weights)
        super().__init__(config, backbone, backbone.channels[0])
        nn.init.zeros_(self.linear.bias)
