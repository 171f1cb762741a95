"""MAL's decoder: a mask's logit is the dot product of a pixel's embedding and the instance's.

The paper fine-tunes a transformer on the whole of COCO to find a crop's object. To work with a frozen backbone and a
few hundred boxes, the pixel head gets an extra cue: for each cell, the share of similar cells that lie inside the box.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation

from models.tasks.detection.mal.losses import coverage
from models.tasks.detection.mal.spec import ModelSpec

_TEMPERATURES = (0.05, 0.1, 0.2)
_NORMS: dict[str, Callable[[int], nn.Module]] = {"group": partial(nn.GroupNorm, 4), "batch": nn.BatchNorm2d}


def _resized(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return F.interpolate(maps, size=size, mode="bilinear", align_corners=False)


def box_affinity(cells: Tensor, inside: Tensor) -> Tensor:
    """The cue, from -1 to 1, as [batch, temperatures, cells]. It is low for background, which also occurs outside."""
    unit = F.normalize(cells - cells.mean(2, keepdim=True), dim=1)
    others = unit.transpose(1, 2) @ unit - 100 * torch.eye(cells.shape[2], device=cells.device)
    return torch.cat([inside @ (others / temperature).softmax(1) for temperature in _TEMPERATURES], 1) * 2 - 1


class Decoder(nn.Module):
    def __init__(
        self, channels: list[int], sizes: list[tuple[int, ...]], mask: tuple[int, int], model: ModelSpec
    ) -> None:
        super().__init__()
        width, block = model.width, partial(Conv2dNormActivation, norm_layer=_NORMS[model.norm])
        self.grid, self.mask = sizes[0], mask
        self.sizes = sizes
        self.laterals = nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels)
        cues = len(_TEMPERATURES) * len(channels)
        self.coarse = nn.Sequential(block(width + cues, width), block(width, width))
        self.fine = nn.Sequential(block(width + cues, width), nn.Conv2d(width, width, 1))
        self.instance = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.prior = nn.Conv2d(cues, 1, 1, bias=False)
        nn.init.constant_(self.prior.weight, 4 / cues)

    def forward(self, maps: list[Tensor], boxes: Tensor) -> Tensor:
        cues, projected = [], []
        for values, size, lateral in zip(maps, self.sizes, self.laterals, strict=True):
            cue = box_affinity(values.flatten(2), coverage(boxes, *size).flatten(1)[:, None])
            cues.append(_resized(cue.unflatten(2, size), self.grid))
            projected.append(_resized(lateral(values), self.grid))
        cue, cells = torch.cat(cues, 1), torch.stack(projected).sum(0)
        inside = coverage(boxes, *self.grid)[:, None]
        instance = self.instance((cells * inside).sum((2, 3)) / (inside.sum((2, 3)) + 1e-6))
        pixels = torch.cat([self.coarse(torch.cat([cells, cue], 1)), cue], 1)
        pixels = self.fine(_resized(pixels, (2 * self.grid[0], 2 * self.grid[1])))
        logits = (pixels * instance[:, :, None, None]).mean(1, keepdim=True)
        return (_resized(logits, self.mask) + _resized(self.prior(cue), self.mask))[:, 0]
