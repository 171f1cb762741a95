"""Changes to the pixels of images [N,3,H,W] from 0 to 255, each by its own factors."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from models.data.augmentation.draws import NOISE_SHIFTS, Look, Recipe


def restyled(images: Tensor, looks: Tensor, recipe: Recipe) -> Tensor:
    """`looks` has a `Look` for each image. What the recipe leaves off costs nothing."""
    look = dict(zip(Look._fields, looks.T[:, :, None, None, None], strict=True))
    if recipe.blur:
        images = _blurred(images, look["blur"].flatten() * images.shape[2], recipe.blur * images.shape[2])
    if recipe.ink != 1:
        images = 255 * (images / 255) ** look["gamma"]
    if recipe.noise:
        images = _grainy(images, look["noise"], look["noise_shift"].long())
    if recipe.colour or recipe.grey:
        images = (images * look["brightness"]).clamp_(0, 255)
        images = torch.lerp(luma(images).mean((2, 3), keepdim=True), images, look["contrast"]).clamp_(0, 255)
        images = torch.lerp(luma(images), images, look["saturation"]).clamp_(0, 255)
    if recipe.erase:
        y, x = ((torch.arange(side, device=images.device) + 0.5) / side for side in images.shape[2:])
        rows = (y[:, None] >= look["erased_top"]) & (y[:, None] < look["erased_bottom"])
        columns = (x >= look["erased_left"]) & (x < look["erased_right"])
        images = torch.where(rows & columns, images.mean((2, 3), keepdim=True), images)
    return images.contiguous(memory_format=torch.channels_last)


def luma(images: Tensor) -> Tensor:
    return (0.299 * images[:, :1]).add_(images[:, 1:2], alpha=0.587).add_(images[:, 2:], alpha=0.114)


def _blurred(images: Tensor, deviations: Tensor, largest: float) -> Tensor:
    """A Gaussian for each image, as one grouped convolution along each axis."""
    reach = math.ceil(2.5 * largest)
    steps = torch.arange(-reach, reach + 1, device=images.device)
    kernels = (-0.5 * (steps / deviations[:, None].clamp(min=1e-3)).square()).softmax(1)
    kernels = kernels[:, None].expand(-1, 3, -1).reshape(-1, 1, 1, len(steps))
    planes = F.pad(images, [reach] * 4, "replicate").flatten(0, 1)[None]
    planes = F.conv2d(F.conv2d(planes, kernels, groups=len(kernels)), kernels.mT, groups=len(kernels))
    return planes.reshape(images.shape).clamp_(0, 255)


def _grainy(images: Tensor, strengths: Tensor, shifts: Tensor) -> Tensor:
    height, width = images.shape[2:]
    places = torch.arange(height * width, device=images.device).view(height, width)
    grain = _noise(height * width, images.device).take(places + shifts)
    # Noise follows the image's own contrast, or it would drown faded print.
    contrast = images.amax((1, 2, 3), keepdim=True) - images.amin((1, 2, 3), keepdim=True)
    return torch.addcmul(images, grain, strengths * contrast).clamp_(0, 255)


@lru_cache(2)
def _noise(pixels: int, device: torch.device) -> Tensor:
    """Each image takes a stretch of one fixed sequence, so that its pixels follow from its view alone."""
    return torch.randn(pixels + NOISE_SHIFTS, generator=torch.Generator().manual_seed(0)).to(device)
