"""The neck for small devices: a bottom-up path through the pyramid (Liu et al. 2018, PANet), in light blocks."""

from torch import Tensor, nn
from torch.nn import functional as F

from models.nets.separable import separable

KERNEL = 5


def light_block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return separable(inputs, outputs, KERNEL, stride)


def resized(maps: Tensor, like: Tensor) -> Tensor:
    """The maps at another level's size. Levels need not be exact halves: a backbone may round down or skip a stride."""
    size = [int(side) for side in like.shape[2:]]
    return maps if [int(side) for side in maps.shape[2:]] == size else F.interpolate(maps, size)


class PathAggregation(nn.Module):
    """Each level ends in `depth` blocks of its own, since levels can't share a batch norm's statistics."""

    def __init__(self, width: int, levels: int, depth: int) -> None:
        super().__init__()
        self.down = nn.ModuleList(light_block(width, width, 2) for _ in range(levels - 1))
        self.mix = nn.ModuleList(light_block(width, width) for _ in range(levels))
        self.towers = nn.ModuleList(
            nn.Sequential(*(light_block(width, width) for _ in range(depth))) for _ in range(levels)
        )

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        mixed = [self.mix[0](levels[0])]
        for level, down, mix in zip(levels[1:], self.down, list(self.mix)[1:], strict=True):
            mixed.append(mix(level + resized(down(mixed[-1]), level)))
        return [tower(level) for tower, level in zip(self.towers, mixed, strict=True)]
