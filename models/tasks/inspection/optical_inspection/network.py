"""A Siamese network with the contrastive loss of Hadsell et al. 2006, applied to each location.

Both sides go through the same weights, which give an embedding for each cell of a feature map. A pair's distance is
that of its most different cell, so a small defect counts as much as a large one, wherever it lies.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import Backbone, build_backbone
from models.nets.backbones.timm_family import Stages
from models.nets.standardise import Standardise
from models.nets.weights import WeightSource
from models.pipeline import Network


class OneMap(nn.Module):
    """Returns only the backbone's feature map whose height is nearest to `rows`."""

    def __init__(self, backbone: Backbone, rows: float) -> None:
        super().__init__()
        self.net = backbone
        self.level = min(range(len(backbone.sizes)), key=lambda level: abs(backbone.sizes[level][0] - rows))
        self.channels = backbone.channels[self.level]
        if isinstance(backbone.body, Stages):
            backbone.body.end_at(self.level)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(images)[self.level]

    def extra_repr(self) -> str:
        return f"level={self.level}"  # The feature cache's key includes the module's repr.


class Siamese(Network):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model, self.size = config.spec.model, config.spec.data.image_size
        self.lights, self.margin = max(1, len(config.details["lights"])), config.spec.train.margin
        self.backbone = trunk = OneMap(build_backbone(model, self.size, "maps", weights), self.size[0] / model.stride)
        self.standardise = Standardise(self.lights * trunk.channels)
        self.embed = nn.Sequential(
            nn.Conv2d(self.lights * trunk.channels, model.width, 1),
            nn.ReLU(),
            nn.Conv2d(model.width, model.width, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(model.width, model.embedding_size, 1, bias=False),
        )

    def encode(self, inputs: Tensors) -> Tensors:
        """The backbone sees each light on its own, and their maps are joined cell by cell."""
        both = torch.stack([inputs["images"], inputs["golden"]], dim=1).reshape(-1, 3, self.lights, *self.size)
        images = both.transpose(1, 2).reshape(-1, 3, *self.size)
        maps = self.backbone(images if torch.onnx.is_in_onnx_export() else images.to(memory_format=torch.channels_last))
        return {"maps": maps.reshape(-1, 2, self.lights * maps.shape[1], *maps.shape[2:])}

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(batch["maps"].flatten(0, 1) for batch in features)

    def embeddings(self, features: Tensors) -> Tensor:
        """[2 * batch, embedding_size, rows, columns], with each inspected side before its golden one."""
        return self.embed(self.standardise(features["maps"].flatten(0, 1))).float()

    def head(self, features: Tensors) -> Tensors:
        embeddings = self.embeddings(features)
        # The small term keeps the gradient finite where the two sides are the same.
        return {"distances": ((embeddings[0::2] - embeddings[1::2]).square().sum(1) + 1e-8).sqrt()}

    def decode(self, raw: Tensors) -> Tensors:
        """The score is 0 for identical images, and 0.5 at a distance of half the margin."""
        distance = raw["distances"].flatten(1).amax(1)
        return {"score": distance / (distance + self.margin / 2)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        distance = self.head(features)["distances"].flatten(1).amax(1)
        errors = torch.where(targets["defect"], F.relu(self.margin - distance), distance)
        return {"contrastive": errors.square().mean()}
