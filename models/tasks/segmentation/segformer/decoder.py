"""SegFormer's all-MLP decoder, and what brings a plain vision transformer's one coarse map to its stride."""

from torch import Tensor, nn
from torch.nn import functional as F

DROPOUT = 0.1
UNFOLD = 4
"""Each patch becomes this many cells a side."""
CELL_WIDTH = 32


class AllMlp(nn.Module):
    """Mixes maps of any strides into `width` channels, at the size of the first.

    The paper projects each map, enlarges and joins them, and projects again. All of that is linear, so one projection
    of each map before it is enlarged gives the same functions, and leaves only a sum to do at the finest stride.
    """

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(nn.Conv2d(count, width, 1, bias=False) for count in channels)
        self.activate = nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(), nn.Dropout2d(DROPOUT))

    def forward(self, maps: list[Tensor]) -> Tensor:
        total, *coarser = (project(level) for project, level in zip(self.project, maps, strict=True))
        for level in coarser:
            total = total + F.interpolate(level, total.shape[2:], mode="bilinear")
        return self.activate(total)


class Sharpen(nn.Module):
    """Unfolds each patch into cells. Tokens know what is there but only roughly where, so pixels supply the edges."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.unfold = nn.Sequential(nn.Conv2d(width, CELL_WIDTH * UNFOLD**2, 1), nn.PixelShuffle(UNFOLD))
        self.edges = nn.Sequential(*_normed(nn.Conv2d(3, 16, 4, 2, 1, bias=False)), nn.Conv2d(16, CELL_WIDTH, 1))
        self.blend = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(CELL_WIDTH, CELL_WIDTH, 3, padding=1, groups=CELL_WIDTH, bias=False),
            *_normed(nn.Conv2d(CELL_WIDTH, CELL_WIDTH, 1, bias=False)),
        )

    def forward(self, patches: Tensor, pixels: Tensor) -> Tensor:
        """`pixels` is the image, from 0 to 255, at two pixels to a cell's side."""
        cells = self.unfold(patches) + self.edges(pixels / 64 - 2)
        return cells + self.blend(cells)


def _normed(convolution: nn.Conv2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU()]
