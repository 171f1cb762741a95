"""Modulated deformable convolution (Zhu et al. 2019), from operators that every ONNX runtime has."""

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.errors import JobError

_TAPS = 9


class DeformableConv(nn.Module):
    """A 3x3 convolution whose sampling points (taps) are shifted and weighted. It starts out equal to `plain`."""

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self.stride, self.groups = plain.stride[0], plain.groups
        self.weight = plain.weight
        self.offsets = nn.Conv2d(plain.in_channels, 3 * _TAPS, 3, self.stride, 1)
        """y and x for each tap, then each tap's weight."""
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        steering = self.offsets(features).float()
        (channels, height, width), (rows, columns) = map(int, features.shape[1:]), map(int, steering.shape[2:])
        taps = torch.arange(_TAPS, device=features.device)[:, None, None]
        ys, xs = (self.stride * torch.arange(count, device=features.device) for count in (rows, columns))
        y = steering[:, 0 : 2 * _TAPS : 2] + (ys[:, None] + taps // 3 - 1)
        x = steering[:, 1 : 2 * _TAPS : 2] + (xs + taps % 3 - 1)
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], 4).flatten(1, 2)
        sampled = F.grid_sample(features.float(), grid, align_corners=False).reshape(-1, channels, _TAPS, rows, columns)
        weighted = sampled * (2 * steering[:, None, 2 * _TAPS :].sigmoid())
        return F.conv2d(weighted.flatten(1, 2), self.weight.reshape(len(self.weight), -1, 1, 1), groups=self.groups)


def make_deformable(backbone: nn.Module, name: str) -> None:
    """Replace the second convolution of every block after a ResNet's first stage."""
    blocks = [
        block
        for path, block in backbone.named_modules()
        if isinstance(block, BasicBlock | Bottleneck) and "layer1" not in path.split(".")
    ]
    if not blocks:
        message = f"model.deformable needs a ResNet, and {name} is none. Use resnet18 or resnet50, or set it to false."
        raise JobError("backbone_unusable", message)
    for block in blocks:
        block.conv2 = DeformableConv(block.conv2)
