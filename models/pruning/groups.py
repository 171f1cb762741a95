"""The sets of layers that must lose the same channels, as torch-pruning traces them."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch_pruning as tp
from torch import Tensor, nn

from models.nets.channels import NORMS, channels, is_depthwise
from models.nets.standardise import Standardise

Side = tuple[str, str]
"""A layer's name, and `in` or `out`."""
_CUT = (nn.Conv2d, nn.Linear, *NORMS)


@dataclass
class Group:
    name: str
    """That of its first layer."""
    size: int
    places: dict[Side, np.ndarray]
    """For each side, rows of the group's channel and the side's own channel. They differ after a concatenation."""
    unit: int = 1
    """How many neighbouring channels a group norm ties together."""

    def scores(self, network: nn.Module, power: int) -> np.ndarray:
        """For each unit, the mean over the layers of its weights' norm, which is relative to that layer's mean."""
        found = []
        for (name, side), pairs in self.places.items():
            if isinstance(layer := network.get_submodule(name), nn.Conv2d | nn.Linear):
                weight = layer.weight.detach().movedim(int(side == "in"), 0).flatten(1)
                powers = np.bincount(pairs[:, 0], weight.abs().pow(power).sum(1).numpy()[pairs[:, 1]], self.size)
                norms = powers ** (1 / power)
                found.append(norms / max(norms.mean(), 1e-12))
        return np.mean(found, 0).reshape(-1, self.unit).mean(1)


class _StandardisePruner(tp.BasePruningFunc):
    """Only tells the tracer that such a layer passes its channels on."""

    def prune_out_channels(self, layer: nn.Module, idxs: Sequence[int]) -> nn.Module:
        return layer

    def get_out_channels(self, layer: nn.Module) -> int:
        return channels(layer, "out")

    prune_in_channels, get_in_channels = prune_out_channels, get_out_channels


def find_groups(network: nn.Module, forward: Callable[[], list[Tensor]]) -> list[Group]:
    """Those that hold only layers that can be cut, and that some layer reads. `forward` must use every layer."""
    names = {layer: name for name, layer in network.named_modules()}
    with warnings.catch_warnings(action="ignore"), torch.enable_grad():
        pruners = {Standardise: _StandardisePruner()}
        graph = tp.DependencyGraph().build_dependency(
            network, (), forward_fn=lambda *_: forward(), customized_pruners=pruners, verbose=False
        )
    groups: list[Group] = []
    seen: set[Side] = set()
    for layer, name in names.items():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer in graph.module2node and (name, "out") not in seen:
            group, usable = _traced(graph, layer, names)
            seen.update(group.places)
            if usable and any(side == "in" for _, side in group.places):
                groups.append(group)
    return groups


def _traced(graph: tp.DependencyGraph, root: nn.Module, names: dict[nn.Module, str]) -> tuple[Group, bool]:
    size = channels(root, "out")
    group, usable = Group(names[root], size, {}), True
    try:
        items = graph.get_pruning_group(root, graph.get_pruner_of_module(root).prune_out_channels, list(range(size))).items
    except (IndexError, TypeError, ValueError, ZeroDivisionError):  # It lost track of the channels in a reshape.
        return group, False
    for item in items:
        layer = item.dep.target.module
        if isinstance(layer, nn.Parameter) or (layer in names and not isinstance(layer, _CUT)):
            usable = False
        elif layer in names:
            one_sided = isinstance(layer, NORMS) or is_depthwise(layer)
            side = "out" if one_sided or graph.is_out_channel_pruning_fn(item.dep.handler) else "in"
            pairs = np.array([item.root_idxs, item.idxs], np.int64).T.reshape(-1, 2)
            known = group.places.get((names[layer], side), pairs)
            group.places[names[layer], side] = np.unique(np.concatenate([known, pairs]), axis=0)
            usable &= bool(len(pairs)) and int(pairs[:, 1].max()) < channels(layer, side)
            if isinstance(layer, nn.GroupNorm):
                group.unit = int(np.lcm(group.unit, layer.num_channels // layer.num_groups))
    return group, usable and size % group.unit == 0
