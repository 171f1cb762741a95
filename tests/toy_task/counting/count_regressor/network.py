from torch import nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import build_backbone
from models.nets.weights import WeightSource
from models.pipeline import Network


class CountRegressor(Network):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        self.backbone = build_backbone(config.spec.model, config.spec.data.image_size, "vector", weights)
        self.linear = nn.Linear(self.backbone.channels[0], 1)

    def head(self, features: Tensors) -> Tensors:
        return {"estimate": self.linear(features["0"])}

    def decode(self, raw: Tensors) -> Tensors:
        return {"count": raw["estimate"].clamp(min=0)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        return {"squared_error": F.mse_loss(self.head(features)["estimate"][:, 0], targets["count"])}
