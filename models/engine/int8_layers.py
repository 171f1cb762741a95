"""Linear layers that multiply in int8 on a CPU, which runs a frozen transformer faster."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

# Without VNNI, x86 adds two products in 16 bits, which weights of 8 bits could overflow.
_LARGEST_WEIGHT = 63
_SMALLEST_LAYER = 2**16


class _Product:
    """Each token has a scale of its own: a few large ones don't blur the rest, and none depends on its batch."""

    def __init__(self, layer: nn.Linear) -> None:
        weight = layer.weight.detach()
        self._scales = weight.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
        self._zeros = torch.zeros(len(weight), dtype=torch.int64)
        self._packed = torch.ops.onednn.qlinear_prepack((weight / self._scales[:, None]).round().to(torch.int8), None)
        self._bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias.detach()

    def __call__(self, tokens: Tensor) -> Tensor:
        rows = tokens.flatten(0, -2)
        steps = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-12) / 127
        levels = torch.addcdiv(rows.new_tensor(128.5), rows, steps).to(torch.uint8)
        weights = self._packed, self._scales, self._zeros
        sums = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, sums, steps, out=sums).unflatten(0, tokens.shape[:-1])


class Int8Layers:
    def __init__(self, module: nn.Module) -> None:
        large = [
            layer for layer in module.modules() if type(layer) is nn.Linear and layer.weight.numel() >= _SMALLEST_LAYER
        ]
        self.products = {layer: _Product(layer) for layer in large}

    @contextmanager
    def applied(self) -> Iterator[None]:
        for layer, product in self.products.items():
            layer.forward = product  # type: ignore[method-assign, assignment]
        try:
            yield
        finally:
            for layer in self.products:
                del layer.forward
