"""One batch's forward and backward pass, for comparing ways to run a step. It changes no weight."""

import time
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.engine.device import Device
from models.engine.recompute import on_copied_buffers

# Of the loss and of the whole gradient. Fused kernels round less often than eager ones, so half precision differs more.
_TOLERANCES = {"fp32": (1e-3, 2e-2), "bf16": (3e-2, 2e-1), "fp16": (1e-2, 1e-1), "fp8": (1e-1, 5e-1)}
_TIMED_PASSES = 5


class Outcome(NamedTuple):
    loss: Tensor
    gradient: Tensor


class Trial:
    def __init__(self, network: nn.Module, loss: Callable[[], Tensor], device: Device) -> None:
        """`loss` runs the same batch, with the same randomness, each time."""
        self.loss = loss
        self._network, self._device = network, device
        self._learning = [parameter for parameter in network.parameters() if parameter.requires_grad]

    def outcome(self) -> Outcome:
        with on_copied_buffers(self._network):
            value = self.loss()
            gradients = torch.autograd.grad(value, self._learning, allow_unused=True, materialize_grads=True)
        return Outcome(value.detach(), torch.cat([gradient.flatten() for gradient in gradients]))

    def difference_from(self, eager: Outcome) -> str | None:
        """Runs the step as it now is, and says how it differs from eager mode's, if by more than rounding."""
        limits = _TOLERANCES[self._device.precision]
        for what, wanted, got, allowed in zip(Outcome._fields, eager, self.outcome(), limits, strict=True):
            apart = float((got - wanted).norm() / wanted.norm().clamp(min=1e-12))
            if wanted.isfinite().all() and not apart <= allowed:
                return f"the first step's {what} differs from eager mode's by {apart:.2g}; {allowed} is allowed"
        return None

    def seconds(self) -> float:
        """The median leaves out the first pass, in which kernels are chosen."""
        times = []
        for _ in range(_TIMED_PASSES):
            self._device.wait()
            started = time.perf_counter()
            self._gradients()
            self._device.wait()
            times.append(time.perf_counter() - started)
        return median(times)

    def unused(self) -> list[nn.Parameter]:
        """Those that the loss doesn't depend on, such as a backbone's stages beyond the last map that is read."""
        return [parameter for parameter, found in zip(self._learning, self._gradients(), strict=True) if found is None]

    def _gradients(self) -> tuple[Tensor | None, ...]:
        return torch.autograd.grad(self.loss(), self._learning, allow_unused=True)
