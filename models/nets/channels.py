"""Removing channels from layers, and giving a new network the widths that a pruned one had."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from models.nets.standardise import Standardise

Widths = dict[str, dict[str, int]]
"""By layer, its channels on the `in` and the `out` side."""
NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.GroupNorm, Standardise)
"""Layers that have one side, which counts as `out`."""


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels == layer.out_channels > 1


def channels(layer: nn.Module, side: str) -> int:
    if isinstance(layer, nn.Conv2d | nn.Linear):
        return layer.weight.shape[side == "in"]
    return len(next(tensor for tensor in layer.state_dict().values() if tensor.dim()))


def keep_channels(layer: nn.Module, side: str, kept: Sequence[int]) -> None:
    """A group norm keeps the size of its groups, so `kept` must be whole groups of it."""
    before, depthwise, axis = channels(layer, side), is_depthwise(layer), int(side == "in")
    for name, tensor in [*layer.named_parameters(recurse=False), *layer.named_buffers(recurse=False)]:
        if tensor.dim() > axis:
            cut: Tensor = tensor.detach().index_select(axis, torch.tensor(kept, device=tensor.device))
            setattr(layer, name, nn.Parameter(cut, tensor.requires_grad) if isinstance(tensor, nn.Parameter) else cut)
    if isinstance(layer, nn.GroupNorm):
        layer.num_groups = layer.num_groups * len(kept) // before
    sizes = ("in_channels", "in_features") if axis else ("out_channels", "out_features", "num_features", "num_channels")
    for name in (*sizes, *(("in_channels", "groups") if depthwise else ())):
        if hasattr(layer, name):
            setattr(layer, name, len(kept))


def narrow(network: nn.Module, widths: Widths) -> None:
    for name, sides in widths.items():
        for side, count in sides.items():
            keep_channels(network.get_submodule(name), side, range(count))
