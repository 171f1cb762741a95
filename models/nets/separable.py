"""Blocks for small devices. Their batch norms fold into the convolutions, and ReLU's outputs quantise well."""

from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation


def pointwise(inputs: int, outputs: int) -> nn.Sequential:
    return Conv2dNormActivation(inputs, outputs, 1)


def separable(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """A depthwise convolution and then a pointwise one (Howard et al. 2017), at a fraction of a full one's cost."""
    depthwise = Conv2dNormActivation(inputs, inputs, kernel, stride, groups=inputs, activation_layer=None)
    return nn.Sequential(*depthwise, *pointwise(inputs, outputs))


class TopDown(nn.Module):
    """A feature pyramid's way from the coarsest map to the finest (Lin et al. 2017), in separable convolutions.

    A mobile backbone's fine maps come from its first few layers, and need more than a plain sum to locate things.
    """

    def __init__(self, channels: list[int], width: int) -> None:
        super().__init__()
        self.project = nn.ModuleList(pointwise(count, width) for count in channels)
        self.refine = nn.ModuleList(separable(width, width, 5 if level else 3) for level in range(len(channels)))

    def forward(self, maps: list[Tensor]) -> Tensor:
        total = self.refine[-1](self.project[-1](maps[-1]))
        for level in reversed(range(len(maps) - 1)):
            enlarged = F.interpolate(total, maps[level].shape[2:], mode="bilinear")
            total = self.refine[level](self.project[level](maps[level]) + enlarged)
        return total
