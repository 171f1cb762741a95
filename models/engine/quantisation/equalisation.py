"""Rescales channels, without changing what a network computes, so that one int8 range suits all those of a tensor.

In a MobileNet's residual stream, one channel may reach 25 times as far as most, which are then left with a few levels
each. Scaling it down in the layers that make it, and up in those that read it, cancels out through ReLU, sums, pooling
and resizing (cross-layer equalisation, Nagel et al. 2019). Here the factors come from measured activations.
"""

import logging

import torch
from torch import Tensor, nn

from models.engine.quantisation.dataflow import LAYERS, Recording, Run, Step, by_input

log = logging.getLogger(__name__)

_KEEP_A_SCALE = ("relu", "move", "resize", "add", "pool")
_TOLERANCE = 0.02
"""Of an output's largest magnitude. A GPU convolves in TF32, so this allows for more than float32's rounding."""
_LEAST_REACH = 0.5
"""Of the median channel's. One that was quiet in these few samples may not be so in others."""


@torch.no_grad()
def equalise(network: nn.Module, runs: list[Run]) -> None:
    """The network must be in evaluation mode, and `runs` must reach every layer that will be used later."""
    first = Recording(network, runs[:1])
    if not any(step.kind in LAYERS and all(step.inputs) for step in first.steps):
        return
    original = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    for step in first.steps:
        if step.kind == "standardise":
            _absorb(first, step)
    flow = Recording(network, runs)
    stored, _ = flow.integers()
    for group in _tied(flow):
        if group & stored and len({seen.shape for name in group for seen in flow.seen[name]}) == 1:
            _rescale(flow, group, stored)
    pairs = zip(first.outputs, runs[0](), strict=True)
    if any((after - before).abs().max() > _TOLERANCE * before.abs().max() + 1e-6 for before, after in pairs):
        log.warning("Equalising changed the network's outputs, so its channels stay as they were")
        network.load_state_dict(original)


def _absorb(flow: Recording, step: Step) -> None:
    """Move a fixed standardisation into the layers that read it, since it has no integer kernel."""
    readers, standardise = flow.readers[step.output], flow.modules[step.layer]

    def takes_it(reader: Step) -> bool:
        unpadded = reader.kind in LAYERS and not any(getattr(flow.modules[reader.layer], "padding", ()))
        return unpadded and flow.can_shift(reader.layer)

    if all(map(takes_it, readers)):
        for reader in readers:
            module = flow.modules[reader.layer]
            module.weight *= by_input(module, standardise.scale)
            flow.shift(reader.layer, -(module.weight * by_input(module, standardise.mean)).flatten(1).sum(1))
        standardise.mean.zero_()
        standardise.scale.fill_(1)


def _tied(flow: Recording) -> list[set[str]]:
    """The groups of tensors whose channels can be scaled, if all get the same factors."""
    groups: dict[str | None, set[str | None]] = {}

    def tie(*names: str | None) -> None:
        """A group that has None in it can't be scaled."""
        joined = set[str | None]().union(*(groups.get(name, {name}) for name in names))
        groups.update(dict.fromkeys(joined, joined))

    for step in flow.steps:
        if step.kind in LAYERS:
            tie(*step.inputs, step.entry)
        elif step.kind in _KEEP_A_SCALE:
            tie(*step.inputs, step.output)
        elif step.kind == "norm" and flow.modules[step.layer].affine:
            tie(None, *step.inputs)
        else:
            tie(None, *step.inputs, step.output)
    distinct = {id(group): group for group in groups.values() if None not in group}
    return [set(filter(None, group)) for group in distinct.values()]


def _rescale(flow: Recording, group: set[str], stored: set[str]) -> None:
    makers = {step.layer for step in flow.steps if step.kind in ("conv", "norm") and step.output in group}
    readers = [flow.modules[name] for name in {step.layer for step in flow.steps if step.entry in group}]
    reaches = [torch.stack(flow.seen[name])[:, :2].abs().amax((0, 1)) for name in group & stored]
    reach = _relative(torch.stack([_relative(each) for each in reaches]).amax(0)).clamp(min=_LEAST_REACH)
    # A depthwise layer has a weight scale for each channel, and takes any factor for free. Others' weights get as
    # uneven as the activations get even, so the two meet halfway.
    factors = 1 / reach if all(module.weight.shape[1] == 1 for module in readers) else reach.rsqrt()
    for module in readers:
        module.weight /= by_input(module, factors)
    for name in makers:
        for parameter in flow.modules[name].parameters(recurse=False):
            parameter *= factors.view(-1, *[1] * (parameter.dim() - 1))


def _relative(values: Tensor) -> Tensor:
    """As multiples of the median, which gets a floor since most channels may be dead."""
    return values / (values.median() + 1e-3 * values.max() + 1e-9)
