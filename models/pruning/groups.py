"""The sets of layers that must lose the same channels, as torch-pruning traces them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch_pruning as tp
from torch import Tensor, nn
from torch_pruning._helpers import _HybridIndex

from models.nets.channels import NORMS, channels, is_depthwise
from models.nets.standardise import Standardise

Side = tuple[str, str]
"""A layer's name, and `in` or `out`."""
_CUT = (nn.Conv2d, nn.Linear, *NORMS)
_MOST_PLACES = 8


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


def find_groups(network: nn.Module, forward: Callable[[], object]) -> list[Group]:
    """Those that hold only layers that can be cut, and that some layer reads. `forward` must use every layer."""
    names = {layer: name for name, layer in network.named_modules()}
    weighted = [layer for layer in names if isinstance(layer, nn.Conv2d | nn.Linear)]
    outputs: list[Tensor] = []

    def traced(*_: object) -> list[Tensor]:
        """The graph ends at the last layers. What follows them has no channels to cut, and would mislead the tracer."""
        forward()
        return outputs

    with warnings.catch_warnings(action="ignore"), torch.enable_grad(), ExitStack() as hooks:
        for layer in weighted:
            hooks.enter_context(layer.register_forward_hook(lambda _, __, output: outputs.append(output)))
        pruners = {Standardise: _StandardisePruner()}
        graph = tp.DependencyGraph().build_dependency(network, (), traced, customized_pruners=pruners, verbose=False)
    groups: list[Group] = []
    seen: set[Side] = set()
    for layer in weighted:
        if layer in graph.module2node and (names[layer], "out") not in seen and not is_depthwise(layer):
            group, usable = _group_of(graph, layer, names)
            seen.update(group.places)
            if usable and any(side == "in" for _, side in group.places):
                groups.append(group)
    return groups


def _group_of(graph: tp.DependencyGraph, root: nn.Module, names: dict[nn.Module, str]) -> tuple[Group, bool]:
    size = channels(root, "out")
    group = Group(names[root], size, {})
    for layer, is_output, pairs in _coupled(graph, root, size):
        if pairs is None or isinstance(layer, nn.Parameter) or (layer in names and not isinstance(layer, _CUT)):
            return group, False
        if layer in names:
            side = "out" if is_output or isinstance(layer, NORMS) or is_depthwise(layer) else "in"
            if pairs[:, 1].max() >= channels(layer, side):
                return group, False
            known = group.places.get((names[layer], side), pairs)
            group.places[names[layer], side] = np.unique(np.concatenate([known, pairs]), axis=0)
            if isinstance(layer, nn.GroupNorm):
                group.unit = int(np.lcm(group.unit, layer.num_channels // layer.num_groups))
    return group, size % group.unit == 0


def _coupled(graph: tp.DependencyGraph, root: nn.Module, size: int) -> Iterator[tuple[Any, bool, np.ndarray | None]]:
    """Each operation that the root's channels reach, whether on its output side, and where; None once they are lost.

    The library's own walk never ends where a concatenation along another axis lies on a cycle.
    """
    first = [_HybridIndex(idx=index, root_idx=index) for index in range(size)]
    waiting = [(graph.module2node[root], graph.get_pruner_of_module(root).prune_out_channels, first)]
    met: dict[tuple[int, bool], set[bytes]] = defaultdict(set)
    while waiting:
        node, handler, indices = waiting.pop()
        is_output = graph.is_out_channel_pruning_fn(handler)
        pairs = np.array([(index.root_idx, index.idx) for index in indices])
        if pairs.tobytes() in (before := met[id(node), is_output]):
            continue
        before.add(pairs.tobytes())
        yield node.module, is_output, pairs if len(before) <= _MOST_PLACES else None
        for link in (link for link in node.dependencies if link.is_triggered_by(handler)):
            mapped = indices
            for mapping in filter(None, link.index_mapping):
                mapped = mapping(mapped)
            if mapped:
                waiting.append((link.target, link.handler, mapped))
