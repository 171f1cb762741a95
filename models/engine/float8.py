"""Linear layers of transformer blocks that multiply in fp8 while they train, through torchao."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.errors import JobError

_HOPPER = (9, 0)
_TILE = 16
"""The fp8 kernels take only matrices whose sides are multiples of this."""


def require_float8(device: torch.device) -> None:
    """Refuse a GPU that is older than Hopper. A CPU emulates fp8."""
    if device.type == "cuda" and (capability := torch.cuda.get_device_capability(device)) < _HOPPER:
        raise JobError(
            "precision_unsupported",
            "train.precision fp8 needs a GPU of compute capability 9.0 (Hopper) or later, but this worker's "
            f"{torch.cuda.get_device_name(device)} has {capability[0]}.{capability[1]}. "
            "Set train.precision to auto, or run the job on a newer GPU.",
        )


class Float8Layers:
    """Only each layer's `forward` is replaced, so the module tree and the weights stay those of an ordinary model."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        """It takes the layers that are trainable at this moment."""
        from torchao.float8 import Float8LinearConfig, convert_to_float8_training

        # The weight's gradient is a sum over the tokens, whose number the padding makes a multiple of the tile.
        config = Float8LinearConfig(pad_inner_dim=True, emulate=device.type != "cuda")
        inside = {layer: None for block in _transformer_blocks(network) for layer in block.modules()}
        self._layers = [layer for layer in inside if type(layer) is nn.Linear and _suits(layer)]
        self.count = len(self._layers)
        for layer in self._layers:
            # Given a bare layer, torchao leaves it alone and returns a twin that shares its parameters.
            twin = convert_to_float8_training(layer, config=config)
            layer.forward = partial(_multiply, layer, twin)  # type: ignore[method-assign]

    def undo(self) -> None:
        while self._layers:
            del self._layers.pop().forward


def _multiply(layer: nn.Linear, twin: nn.Module, tokens: Tensor) -> Tensor:
    if layer.training and torch.is_grad_enabled():
        return twin(tokens)
    return F.linear(tokens, layer.weight, layer.bias)


def _suits(layer: nn.Linear) -> bool:
    return layer.weight.requires_grad and all(side % _TILE == 0 for side in layer.weight.shape)


def _transformer_blocks(network: nn.Module) -> Iterator[nn.Module]:
    """The members of a stack that have an attention module of their own.

    Attention modules share no base class, neither timm's nor those written here, so they are known by their names.
    """
    for stack in network.modules():
        if isinstance(stack, nn.Sequential | nn.ModuleList | nn.ModuleDict):
            for member in stack.children():
                if any("Attention" in type(child).__name__ for child in member.children()):
                    yield member
