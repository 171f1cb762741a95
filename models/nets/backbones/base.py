"""What every backbone offers, whichever family it is of."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import torch
from torch import Tensor, nn

Output = Literal["vector", "maps"]
Colour = tuple[float, ...]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Pooling(nn.Module):
    """A backbone's body that can give a vector."""

    with_map = False
    """Whether the vector is followed by the map that it was pooled from."""

    def extra_repr(self) -> str:
        """The key of cached features covers this text."""
        return "with_map" if self.with_map else ""


class Backbone(nn.Module):
    """From RGB in 0-255 to a list: one vector [N,C], or maps [N,C,h,w], finest first and none finer than stride 4.

    A plain vision transformer gives a single map.
    """

    mean: Tensor
    std: Tensor
    channels: list[int]
    sizes: list[tuple[int, ...]]
    """The height and width of each map."""
    frozen_norms = False
    """Whether batch norms use their stored statistics in training too, and leave them unchanged."""

    def __init__(self, body: nn.Module, mean: Colour = IMAGENET_MEAN, std: Colour = IMAGENET_STD) -> None:
        super().__init__()
        self.body = body
        self.register_buffer("mean", 255 * torch.tensor(mean, dtype=torch.float32).view(1, -1, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std, dtype=torch.float32).view(1, -1, 1, 1))

    def measured(self, size: tuple[int, int]) -> Self:
        """Run it once on an input of this size, to set `channels` and `sizes`."""
        with torch.no_grad():
            outputs = self.eval()(torch.zeros(1, 3, *size))
        self.channels = [tensor.shape[1] for tensor in outputs]
        self.sizes = [tuple(tensor.shape[2:]) for tensor in outputs]
        return self.train()

    def give_last_map(self) -> None:
        """From now on, a vector is followed by the map that it was pooled from, where there is one."""
        if isinstance(self.body, Pooling):
            self.body.with_map = True

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen_norms:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def extra_repr(self) -> str:
        """The key of cached features covers this text, and the same layers may give a vector or maps."""
        return f"channels={getattr(self, 'channels', None)}, sizes={getattr(self, 'sizes', None)}"

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.body((images - self.mean) / self.std)


@dataclass(frozen=True)
class Request:
    name: str
    size: tuple[int, int]
    output: Output
    weights_name: str | None
    weights_file: Path | None
    """None leaves the weights random."""
    layers: int = 1
    """How many blocks of a plain vision transformer, evenly spaced up to the last, make up its vector."""


@dataclass(frozen=True)
class Family:
    names: Callable[[], list[str]]
    build: Callable[[Request], Backbone]
    default_weights: Callable[[str], str | None]
    """The hub name of a backbone's usual pretrained weights, if it has any."""
    patch: Callable[[str], int | None] = lambda name: None
    """The patch size of a plain vision transformer, which the input's sides must be multiples of."""
