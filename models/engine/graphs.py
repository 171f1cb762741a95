"""A backbone's forward and backward pass as CUDA graphs, each of which launches all its kernels in one call.

The backbone has most of a step's kernels, and its shapes never change. Heads and losses stay outside the graphs, since
their targets vary in length and some of them visit the host.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from models.core.tensors import Tensors
from models.engine.device import Device, release_memory
from models.pipeline import Network


class _Encoder(nn.Module):
    """PyTorch finds the parameters that a graph must give gradients for by asking a module."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.backbone = network.backbone
        self._encode = network.encode

    def forward(self, inputs: Tensors) -> Tensors:
        return self._encode(inputs)


def graphed_encode(network: Network, inputs: Tensors, device: Device) -> Callable[[Tensors], Tensors]:
    """Takes the place of `network.encode` in training, for inputs of these shapes.

    Its outputs and gradients live in the graph's own memory, so each must be used up before the next call. Capturing
    runs the backbone a few times, which moves its running statistics.
    """
    learnt = _dry_run(network, inputs, device)
    release_memory()
    with device.autocast():
        arguments: Any = ({name: tensor.clone() for name, tensor in inputs.items()},)
        graphed: Any = torch.cuda.make_graphed_callables(_Encoder(network), arguments, allow_unused_input=True)

    def encode(given: Tensors) -> Tensors:
        outputs = graphed({name: given[name] for name in inputs})
        return {name: output if name in learnt else output.detach() for name, output in outputs.items()}

    return encode


def _dry_run(network: Network, inputs: Tensors, device: Device) -> set[str]:
    """The features that have gradients. It raises on a synchronisation with the host, which can't be captured."""
    parameters = [parameter for parameter in network.backbone.parameters() if parameter.requires_grad]
    usual = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with device.autocast():
            learnt = {name: tensor for name, tensor in network.encode(inputs).items() if tensor.requires_grad}
        ones = [torch.ones_like(tensor) for tensor in learnt.values()]
        torch.autograd.grad(list(learnt.values()), parameters, ones, allow_unused=True)
    finally:
        torch.cuda.set_sync_debug_mode(usual)
    return set(learnt)
