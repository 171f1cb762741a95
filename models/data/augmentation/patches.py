"""Labelled patches, and descriptors of them that a small classifier can learn from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from models.data.augmentation.colours import luma

SIDE = 64
_CELLS = 16
_DIRECTIONS = 12
_OFFSETS = [(0, 0), *((y * far, x * far) for far in (1, 3) for y, x in ((0, 1), (1, -1), (1, 0), (1, 1)))]


@dataclass(frozen=True)
class Patch:
    """One example of a class: a whole image, or an object cut out of one."""

    name: str
    image: Image.Image
    """Where it has an alpha channel, that marks the object's pixels."""
    sideways: Sequence[float] = (0.0,)
    """Measures that a mirror negates, such as the distance to the right of the image's centre."""
    measures: Sequence[float] = ()
    """Measures that a mirror keeps, such as size."""

    @classmethod
    def cut(cls, name: str, image: Image.Image, box: Sequence[float]) -> "Patch":
        """An object and its place, since a left eye may differ from a right one in nothing else."""
        left, top, right, bottom = box
        part = image.crop((math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)))
        measures = (top + bottom) / image.height, (right - left) / image.width, (bottom - top) / image.height
        return cls(name, part, [(left + right) / image.width - 1], measures)


def colours(pixels: Tensor) -> Tensor:
    """For RGBA [N,4,H,W]: statistics of brightness, hue and saturation, over the whole object and over its middle."""
    rgb, alpha = pixels[:, :3, ::2, ::2], pixels[:, 3:, ::2, ::2] / 255
    light, chroma = rgb.mean(1, keepdim=True), rgb.amax(1, keepdim=True) - rgb.amin(1, keepdim=True)
    planes, statistics = torch.cat([light, chroma, 255 * chroma / (light + 16), rgb - light], 1), []
    bell = torch.hann_window(alpha.shape[-1], periodic=False).square()
    for weights in (alpha + 1e-6, alpha * bell * bell[:, None] + 1e-6):
        weights = weights / weights.sum((2, 3), keepdim=True)
        mean = (planes * weights).sum((2, 3))
        statistics += [mean, ((planes - mean[..., None, None]).square() * weights).sum((2, 3)).sqrt()]
    # The extremes show a small object's colour, wherever it lies.
    smooth = F.avg_pool2d(torch.where(alpha > 0.9, planes, statistics[0][..., None, None])[:, :2], 2)
    return torch.cat([*statistics, smooth.amax((2, 3)), smooth.amin((2, 3))], 1)


def edges(pixels: Tensor) -> Tensor:
    """For RGBA [N,4,SIDE,SIDE]: each cell's share of the edges in each direction, as [N, directions, cells, cells]."""
    # The offset gives even a black object an outline against the transparent pixels around it.
    light = (luma(pixels[:, :3]) + 128) * pixels[:, 3:] / 255
    sobel = torch.outer(torch.tensor([1.0, 2, 1]), torch.tensor([-1.0, 0, 1]))
    across, down = F.conv2d(F.pad(light, [1] * 4, "replicate"), torch.stack([sobel, sobel.T])[:, None]).unbind(1)
    energy, direction = across.square() + down.square(), torch.atan2(down, across) * _DIRECTIONS / (2 * math.pi)
    # Grain is left out. How much of it shows follows the contrast, which would pass for a difference in shape.
    grain = torch.minimum(20 * energy.flatten(1).median(1).values, 0.1 * energy.amax((1, 2)))
    energy = (energy - grain[:, None, None]).clamp(min=0)
    cell = torch.arange(SIDE) * _CELLS // SIDE
    histograms = torch.zeros(len(pixels), _DIRECTIONS * _CELLS**2)
    for nearest in (direction.floor(), direction.floor() + 1):
        bins = (nearest.long() % _DIRECTIONS * _CELLS + cell[:, None]) * _CELLS + cell
        histograms.scatter_add_(1, bins.flatten(1), (energy * (1 - (direction - nearest).abs())).flatten(1))
    return F.normalize(histograms.clamp(min=0), p=1).unflatten(1, (_DIRECTIONS, _CELLS, _CELLS))


def layout(cells: Tensor) -> Tensor:
    """`edges` on a coarse grid that follows their centre and spread, so that an object's place and size don't count."""
    places, grids = torch.arange(_CELLS), []
    for profile in (cells.sum((1, 3)), cells.sum((1, 2))):
        offsets = places - (profile * places).sum(1, keepdim=True)
        offsets = offsets / ((profile * offsets.square()).sum(1, keepdim=True) + 0.25).sqrt()
        grids.append((-3 * (offsets[..., None] - torch.linspace(-1.2, 1.2, 4)).square()).softmax(2))
    pooled = torch.einsum("ndyx,nyr,nxc->ndrc", cells, *grids)
    return torch.cat([pooled, _either_polarity(pooled)], 1).flatten(1).sqrt()


def corners(cells: Tensor) -> Tensor:
    """How often two directions of `edges` lie near each other, wherever that is (Watanabe et al. 2009, CoHOG)."""
    lines = _either_polarity(cells).sqrt()
    padded = F.pad(lines, [3] * 4)
    moved = (padded[..., 3 + y : 3 + y + _CELLS, 3 + x : 3 + x + _CELLS].flatten(2) for y, x in _OFFSETS)
    return torch.cat([(lines.flatten(2) @ each.mT).flatten(1) for each in moved], 1).sqrt()


def _either_polarity(cells: Tensor) -> Tensor:
    """Opposite directions together, so that dark on light is the same as light on dark."""
    return cells.unflatten(1, (2, -1)).sum(1)
