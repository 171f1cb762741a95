"""Teaches a student's backbone the features of its teacher's, through a learnt projection (Romero et al. 2015).

A map has a target in every cell, so each image teaches far more than its class or its boxes can.
"""

from torch import Tensor, nn
from torch.nn import functional as F

from models.core.tensors import Tensors


def last_map(features: Tensors) -> Tensor:
    """The backbone's last output as [N,C,h,w]. A vector becomes a map of one cell."""
    last = features[max(filter(str.isdigit, features), key=int)]
    return last if last.dim() == 4 else last[:, :, None, None]


class FeatureMatching(nn.Module):
    """The loss between two maps of the same view. They may differ in channels and in size."""

    def __init__(self, channels: int, teacher_channels: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, teacher_channels)
        # A random projection would push a pretrained backbone in random directions until it had been fitted.
        for parameter in self.projection.parameters():
            nn.init.zeros_(parameter)

    def forward(self, own: Tensor, teachers: Tensor) -> Tensor:
        size = min(own.shape[2], teachers.shape[2]), min(own.shape[3], teachers.shape[3])
        return F.mse_loss(self.projection(_cells(own, size)).float(), _cells(teachers, size))


def _cells(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """As [N,h,w,C], each normalised, so that the loss starts at 1 whatever the backbones' scales."""
    if maps.shape[2:] != size:
        maps = F.adaptive_avg_pool2d(maps, size)
    return F.layer_norm(maps.float().movedim(1, -1), maps.shape[1:2])
