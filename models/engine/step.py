"""A training step's forward pass."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from models.core.tensors import Tensors
from models.pipeline import Network


class Forward(nn.Module):
    """It ends in the losses, which is what DistributedDataParallel has to wrap."""

    def __init__(self, network: Network, losses: Callable[[Tensors, Tensors], Tensors], cached: bool) -> None:
        super().__init__()
        self.network = network
        self.encode: Callable[[Tensors], Tensors] = dict if cached else network.encode
        self._losses = losses

    def forward(self, tensors: Tensors, targets: Tensors) -> Tensors:
        return self._losses(self.encode(tensors), targets)


def total(losses: Tensors) -> Tensor:
    return torch.stack([loss.float() for loss in losses.values()]).sum()
