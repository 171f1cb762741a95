"""Removes channels, but only where that is shown to do no more than silencing them would.

A tracer can't know what every reshape, shuffle and attention head means, so each cut is tried before it is made.
"""

import copy
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from models.engine.device import is_out_of_memory
from models.nets.channels import Widths, channels, keep_channels
from models.pipeline import Network
from models.pruning.groups import Group, Side

Cut = tuple[Group, np.ndarray]
"""A group, and its channels to remove."""


def safe_cuts(network: Network, cuts: list[Cut], run: Callable[[Network], list[Tensor]]) -> list[Cut]:
    """Those of the cuts that hold together. Most do, so they are tried all at once, and then in halves."""
    accepted: list[Cut] = []
    waiting = [cuts]
    while waiting:
        tried = waiting.pop()
        if _holds(network, accepted + tried, run):
            accepted += tried
        elif len(tried) > 1:
            waiting += [tried[len(tried) // 2 :], tried[: len(tried) // 2]]
    return accepted


def remove(network: Network, cuts: list[Cut]) -> Widths:
    widths: Widths = defaultdict(dict)
    for (name, side), gone in _by_side(cuts).items():
        layer = network.get_submodule(name)
        kept = np.setdiff1d(np.arange(channels(layer, side)), gone).tolist()
        keep_channels(layer, side, kept)
        widths[name][side] = len(kept)
    return dict(widths)


def _by_side(cuts: list[Cut]) -> dict[Side, np.ndarray]:
    found = defaultdict(list)
    for group, gone in cuts:
        for side, pairs in group.places.items():
            found[side].append(pairs[np.isin(pairs[:, 0], gone), 1])
    return {side: np.unique(np.concatenate(parts)) for side, parts in found.items()}


@torch.no_grad()
def _holds(network: Network, cuts: list[Cut], run: Callable[[Network], list[Tensor]]) -> bool:
    trial = copy.deepcopy(network)
    try:
        for (name, side), gone in _by_side(cuts).items():
            if side == "in":
                trial.get_parameter(f"{name}.weight")[:, gone] = 0
        silenced = run(trial)
        remove(trial, cuts)
        return all(
            got.shape == wanted.shape and bool((got - wanted).abs().max() <= 1e-3 * wanted.abs().max() + 1e-6)
            for got, wanted in zip(run(trial), silenced, strict=True)
        )
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:  # The layers no longer fit together.
        if is_out_of_memory(error):
            raise
        return False
