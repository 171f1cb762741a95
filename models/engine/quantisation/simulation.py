"""Quantisation-aware training (Jacob et al. 2018): the network rounds what its int8 export will round.

Batch norms keep their statistics, as they do once folded into their convolutions. They need no folding here, since
each output channel has its own weight scale, so that a gain changes that scale and none of the integers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from models.core.errors import JobError
from models.engine.packed_layers import LARGEST_WEIGHT
from models.engine.quantisation.dataflow import LAYERS, Dataflow, Recording, Run, Step, by_input, grid_of
from models.pipeline import Network

LARGEST_ACTIVATION = 255
_GROWING, _SHRINKING = 0.2, 0.01
"""How far a range moves towards each batch's extremes. It settles where few batches exceed it."""
_PASSES = ("encode", "head", "losses")


class Simulation(Dataflow):
    """Until `finish`, the network has the ranges among its buffers, so checkpoints and ranks carry them."""

    def __init__(self, network: Network, runs: list[Run]) -> None:
        """`runs` give the first ranges, with the network in evaluation mode."""
        super().__init__(network)
        self._network, self._inside = network, False
        self._flow = flow = Recording(network, runs)
        self._stored, self._leading = flow.integers()
        layers = [step for step in flow.steps if step.kind in LAYERS]
        self.layers = {step.layer: index for index, step in enumerate(layers)}
        self._require_most_weights()
        rounded = self._leading | {step.entry for step in layers if not self._stored.issuperset(step.inputs)}
        self._rows = {grid_of(name): row for row, name in enumerate(sorted(rounded))}
        self._learnt = network.quantisation = nn.Module()
        reaches = [_reach(torch.cat([seen[:2].flatten() for seen in flow.seen[name]])) for name in sorted(rounded)]
        self._learnt.register_buffer("reaches", torch.stack(reaches))
        for index, step in enumerate(layers):
            self._learnt.register_buffer(f"mean{index}", torch.stack(flow.seen[step.entry])[:, 2].mean(0))
        for name in _PASSES:
            setattr(network, name, partial(self._simulated, getattr(network, name)))

    @torch.no_grad()
    def finish(self) -> dict[str, list[float]]:
        """Leave an ordinary network whose weights are the rounded ones, and return each grid's two ends."""
        for layer in self.layers:
            weight, correction = self._rounded_weight(layer)
            self.modules[layer].weight.copy_(weight)
            if correction is not None:
                self._flow.shift(layer, correction)
        for name in (*_PASSES, "quantisation"):
            delattr(self._network, name)
        reaches = self._learnt.get_buffer("reaches").tolist()
        return {grid: [-reaches[row][0], reaches[row][1]] for grid, row in self._rows.items()}

    def perform(self, step: Step, call: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        if step.layer in self.layers:
            source, (weight, correction) = arguments[0], self._rounded_weight(step.layer)
            if step.entry in self._rows and not self._stored.issuperset(step.inputs):
                source = self._rounded(step.entry, source, learn=True)
            terms = [term for term in (self.modules[step.layer].bias, correction) if term is not None]
            result = call(source, weight, torch.stack(terms).sum(0) if terms else None, *arguments[3:])
        else:
            result = call(*arguments, training=False) if step.kind == "norm" else call(*arguments)
        is_new = step.output in self._leading and step.kind != "same"
        if step.output and (is_new or (step.kind == "resize" and step.output in self._stored)):
            return self._rounded(grid_of(step.output), result, learn=is_new)
        return result

    def _simulated(self, method: Callable[..., Any], *arguments: Any) -> Any:
        if self._inside:  # `losses` calls `head`.
            return method(*arguments)
        self._inside = True
        try:
            with self:
                return method(*arguments)
        finally:
            self._inside = False

    def _rounded(self, grid: str, values: Tensor, learn: bool) -> Tensor:
        reach = self._learnt.get_buffer("reaches")[self._rows[grid]]
        if learn and self._network.training:
            seen = _reach(values.detach())
            reach.lerp_(seen, torch.where(seen > reach, _GROWING, _SHRINKING))
        scale = reach.sum().clamp(min=1e-9) / LARGEST_ACTIVATION
        zero = (reach[0] / scale).round().int()
        return torch.fake_quantize_per_tensor_affine(values, scale, zero, 0, LARGEST_ACTIVATION)

    def _rounded_weight(self, layer: str) -> tuple[Tensor, Tensor | None]:
        """Also returns what must be added to the output, so that rounding doesn't move its mean."""
        module = self.modules[layer]
        scale = (module.weight.detach().abs().flatten(1).amax(1) / LARGEST_WEIGHT).clamp(min=1e-12)
        # The operator would check integer zero points on the host, and so wait for a GPU.
        weight = torch.fake_quantize_per_channel_affine(
            module.weight, scale, torch.zeros_like(scale), 0, -LARGEST_WEIGHT, LARGEST_WEIGHT
        )
        if not self._flow.can_shift(layer):
            return weight, None
        means = by_input(module, self._learnt.get_buffer(f"mean{self.layers[layer]}"))
        return weight, ((module.weight - weight).detach() * means).flatten(1).sum(1)

    def _require_most_weights(self) -> None:
        simulated = sum(self.modules[layer].weight.numel() for layer in self.layers)
        if 2 * simulated < sum(weight.numel() for weight in self._flow.weights):
            fault = "train.quantisation_aware is for convolutional networks, and most of this one's weights are not in"
            raise JobError("invalid_spec", f"{fault} convolutions. Export it to int8 as it is, or use the edge preset.")


def _reach(values: Tensor) -> Tensor:
    """How far the values go below zero, and above."""
    return torch.stack([-values.amin(), values.amax()]).clamp(min=0)
