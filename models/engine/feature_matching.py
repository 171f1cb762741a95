"""Teaches a student's backbone the features of its teacher's, through learnt projections (Romero et al. 2015).

A map has a target in every cell, so each image teaches far more than its class or its boxes can.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.tensors import Tensors


def matchable(features: Tensors) -> Tensors:
    """The backbone's last `map` and its `vector`, as far as it has them. The vector becomes a map of one cell."""
    found: Tensors = {}
    for level in sorted(filter(str.isdigit, features), key=int):
        output = features[level]
        found |= {"map": output} if output.dim() == 4 else {"vector": output[:, :, None, None]}
    return found


class FeatureMatching(nn.Module):
    """The loss between two backbones' `matchable` features of one view. They may differ in channels and in size."""

    def __init__(self, own: Tensors, teachers: Tensors) -> None:
        """From an example of each."""
        super().__init__()
        self.projections = nn.ModuleDict(
            {kind: nn.Linear(own[kind].shape[1], teachers[kind].shape[1]) for kind in own if kind in teachers}
        )
        # A random projection would push a pretrained backbone in random directions until it had been fitted.
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, own: Tensors, teachers: Tensors) -> Tensor:
        losses = []
        for kind, projection in self.projections.items():
            size = min(own[kind].shape[2], teachers[kind].shape[2]), min(own[kind].shape[3], teachers[kind].shape[3])
            losses.append(F.mse_loss(projection(_cells(own[kind], size)).float(), _cells(teachers[kind], size)))
        return torch.stack(losses).mean()


def _cells(maps: Tensor, size: tuple[int, int]) -> Tensor:
    """As [N,h,w,C], each normalised, so that the loss starts at 1 whatever the backbones' scales."""
    if maps.shape[2:] != size:
        maps = F.adaptive_avg_pool2d(maps, size)
    return F.layer_norm(maps.float().movedim(1, -1), maps.shape[1:2])
