"""A frozen transformer's linear layers on a CPU, with their weights packed once for oneDNN's kernels.

PyTorch's own `linear` packs the weights at every call, and on AMD's processors takes twice the time.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

LARGEST_WEIGHT = 63
"""Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits could overflow."""
_SMALLEST_LAYER = 2**16
_USUAL_TOKENS = 512
"""oneDNN lays the weights out for a batch of this many tokens. A batch of any size still works."""


class Float32Product:
    def __init__(self, layer: nn.Linear) -> None:
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _USUAL_TOKENS)
        self._bias = layer.bias

    def __call__(self, tokens: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(tokens, self._packed, self._bias, "none", [], "")


class Int8Product:
    """Each token has a scale of its own: a few large ones don't blur the rest, and none depends on its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        weight = layer.weight.detach()
        self._scales = _largest_in_rows(weight).flatten() / LARGEST_WEIGHT
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round_().to(torch.int8), None)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def __call__(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        steps = _largest_in_rows(rows) / 127
        # Separate operators and NumPy's cast are several times as fast as PyTorch's addcdiv, addcmul and cast.
        levels = torch.from_numpy((rows * steps.reciprocal()).add_(128.5).numpy().astype(np.uint8))
        weights = self._packed, self._scales, self._zeros
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return sums.mul_(steps).add_(self._bias).unflatten(0, tokens.shape[:-1])


def _largest_in_rows(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-12)


class PackedLayers:
    """Within `applied`, each large linear layer of `module` is computed by its `product`."""

    def __init__(self, module: nn.Module, product: Callable[[nn.Linear], Callable[[Tensor], Tensor]]) -> None:
        large = [
            layer for layer in module.modules() if type(layer) is nn.Linear and layer.weight.numel() >= _SMALLEST_LAYER
        ]
        self.products = {layer: product(layer) for layer in large}

    @contextmanager
    def applied(self) -> Iterator[None]:
        for layer, product in self.products.items():
            layer.forward = product  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            for layer in self.products:
                del layer.forward
