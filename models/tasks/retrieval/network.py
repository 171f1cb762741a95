"""What the embedding networks have in common."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import Backbone, build_backbone, patch_size
from models.nets.standardise import Standardise
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.retrieval.spec import ModelSpec


class StageMeans(nn.Module):
    """The mean of each map of a backbone's body, joined into one vector."""

    def __init__(self, stages: nn.Module) -> None:
        super().__init__()
        self.stages = stages

    def forward(self, images: Tensor) -> list[Tensor]:
        return [torch.cat([maps.mean((2, 3)) for maps in self.stages(images)], dim=1)]


def vector_backbone(model: ModelSpec, size: tuple[int, int], weights: WeightSource | None) -> Backbone:
    if not model.all_stages or patch_size(model.backbone):
        return build_backbone(model, size, "vector", weights, model.layers)
    backbone = build_backbone(model, size, "maps", weights)
    backbone.body = StageMeans(backbone.body)
    return backbone.measured(size)


class Embedder(Network):
    """A backbone's vector, standardised and projected. A subclass's `head` gives `vector`, which is then normalised."""

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model = config.spec.model
        self.backbone = backbone = vector_backbone(model, config.spec.data.image_size, weights)
        self.standardise = Standardise(backbone.channels[0])
        self.project = nn.Linear(backbone.channels[0], model.embedding_size, bias=False)

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(batch["0"] for batch in features)

    def decode(self, raw: Tensors) -> Tensors:
        return {"embedding": F.normalize(raw["vector"].float(), dim=1)}
