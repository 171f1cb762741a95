"""How a backbone's maps or tokens become one vector.

With `centre_sigma`, places count by a Gaussian around the image's centre (Babenko and Lempitsky 2015). The thing to be
matched is usually there, and what surrounds it changes from one photo to the next.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.nets.backbones import Backbone, build_backbone, patch_size
from models.nets.backbones.timm_family import Tokens
from models.nets.weights import WeightSource
from models.tasks.retrieval.spec import ModelSpec


def vector_backbone(model: ModelSpec, size: tuple[int, int], weights: WeightSource | None) -> Backbone:
    if model.all_stages and not patch_size(model.backbone):
        backbone = build_backbone(model, size, "maps", weights)
        backbone.body = StageMeans(backbone.body, backbone.sizes, model.centre_sigma)
        return backbone.measured(size)
    backbone = build_backbone(model, size, "vector", weights, model.layers)
    if model.centre_sigma and isinstance(backbone.body, Tokens):
        backbone.body.pool = PatchMoments(backbone.body.net.patch_embed.grid_size, model.centre_sigma)
        return backbone.measured(size)
    return backbone


class CentreWeights(nn.Module):
    """Multiplies values [..., h, w] by a Gaussian whose mean is 1, so that their mean becomes a weighted one."""

    weights: Tensor

    def __init__(self, size: Sequence[int], sigma: float) -> None:
        super().__init__()
        self.sigma = sigma
        rows, columns = ((torch.arange(side) + 0.5) / side - 0.5 for side in size)
        gaussian = torch.exp(-(rows[:, None] ** 2 + columns**2) / (2 * sigma**2))
        self.register_buffer("weights", gaussian / gaussian.mean(), persistent=False)

    def extra_repr(self) -> str:
        """The key of cached features covers this text."""
        return f"sigma={self.sigma}"

    def forward(self, values: Tensor) -> Tensor:
        return values * self.weights


class StageMeans(nn.Module):
    """The mean of each of a backbone's maps and then, with a `sigma`, each one's weighted mean.

    A convolution sees only its surroundings, so weighted means alone would miss an object far from the centre. A
    transformer's central tokens attend to the whole image, and need no plain means beside them.
    """

    def __init__(self, stages: nn.Module, sizes: list[tuple[int, ...]], sigma: float | None) -> None:
        super().__init__()
        self.stages = stages
        self.centred = nn.ModuleList(CentreWeights(size, sigma) for size in sizes if sigma)

    def forward(self, images: Tensor) -> list[Tensor]:
        stages = self.stages(images)
        weighted = [centred(stages[level]) for level, centred in enumerate(self.centred)]
        return [torch.cat([maps.mean((2, 3)) for maps in (*stages, *weighted)], dim=1)]


class PatchMoments(nn.Module):
    """The weighted mean and standard deviation of patch tokens [N, h*w, C]."""

    def __init__(self, grid: Sequence[int], sigma: float) -> None:
        super().__init__()
        self.centred = CentreWeights(grid, sigma)

    def forward(self, patches: Tensor) -> Tensor:
        weights = self.centred.weights.reshape(-1, 1)
        mean = (patches * weights).mean(1)
        variance = ((patches - mean[:, None]).square() * weights).mean(1)
        return torch.cat([mean, (variance + 1e-6).sqrt()], dim=1)
