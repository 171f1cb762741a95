"""A feature pyramid (Lin et al. 2017) on any backbone, whether it gives one map or several."""

import math
from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional as F

Size = tuple[int, ...]
MIN_STRIDE, MAX_FINEST_STRIDE = 6, 11


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    # Unlike batch norm, group norm works with small batches, and in a block that several levels share.
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(convolution, nn.GroupNorm(outputs // 8, outputs), nn.SiLU())


class Pyramid(nn.Module):
    """Levels of `width` channels, finest first.

    Where the backbone has no map of stride 8 or so, that level is upsampled from its finest one by pixel shuffle.
    Patch tokens locate edges only roughly, so a few convolutions on the image itself are added to it.
    """

    def __init__(
        self,
        image: Size,
        channels: list[int],
        sizes: list[Size],
        width: int,
        levels: int,
        block: Callable[[int, int, int], nn.Module] = block,
    ) -> None:
        super().__init__()
        strides = [max(image) / max(size) for size in sizes]
        self.used = [index for index, stride in enumerate(strides) if stride >= MIN_STRIDE] or [len(sizes) - 1]
        self.sizes = [sizes[index] for index in self.used]
        self.lateral = nn.ModuleList(nn.Conv2d(channels[index], width, 1) for index in self.used)
        self.pixel_size: Size | None = None
        if strides[self.used[0]] > MAX_FINEST_STRIDE:
            factor = 2 ** round(math.log2(strides[self.used[0]] / 8) + 0.1)
            self.sizes.insert(0, tuple(side * factor for side in self.sizes[0]))
            self.pixel_size = tuple(4 * side for side in self.sizes[0])
            self.unfold = nn.Sequential(
                nn.Conv2d(channels[self.used[0]], width * factor**2, 1), nn.PixelShuffle(factor)
            )
            self.detail = nn.Sequential(block(3, 16, 2), block(16, 32, 2), nn.Conv2d(32, width, 1))
        self.coarser = nn.ModuleList(block(width, width, 2) for _ in range(levels - len(self.sizes)))
        for _ in self.coarser:
            self.sizes.append(tuple(math.ceil(side / 2) for side in self.sizes[-1]))
        del self.sizes[levels:]

    def forward(self, maps: list[Tensor], pixels: Tensor | None) -> list[Tensor]:
        """From the `used` maps and, if there is a `pixel_size`, the image at that size."""
        levels = [lateral(features) for lateral, features in zip(self.lateral, maps, strict=True)]
        for index in reversed(range(len(levels) - 1)):
            levels[index] = levels[index] + F.interpolate(levels[index + 1], levels[index].shape[2:])
        if pixels is not None:
            levels.insert(0, self.unfold(maps[0]) + self.detail(pixels / 64 - 2))
            if self.training and len(self.sizes) == 1:
                # The lateral convolution is unused here, but DistributedDataParallel needs a gradient for it.
                levels[0] = levels[0] + (0 * levels[1]).sum()
        for step in self.coarser:
            levels.append(step(levels[-1]))
        return levels[: len(self.sizes)]
