"""Fused kernels through torch.compile, used only while they work and agree with eager mode."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from models.engine.blocks import parts
from models.engine.device import is_out_of_memory
from models.engine.recompute import on_copied_buffers

# Of the loss and of the whole gradient. Fused kernels round less often than eager ones, so half precision differs more.
_TOLERANCES = {"fp32": (1e-3, 2e-2), "bf16": (3e-2, 2e-1), "fp16": (1e-2, 1e-1)}


class Fused:
    """Compiles a network's parts for training. Validation stays in eager mode, which spares it a second compilation."""

    def __init__(self, network: nn.Module, cache: Path, budget: float, on_failure: Callable[[str], None]) -> None:
        """`budget` is the share of the activations to keep. `on_failure` hears why, once all is eager again."""
        import torch._functorch.config as autograd
        import torch._inductor.config as inductor

        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "compiled")
        autograd.activation_memory_budget = budget
        autograd.force_non_lazy_backward_lowering = True  # A failure then shows where it can be caught.
        inductor.fallback_random = True  # Dropout draws what it would in eager mode.
        self._network = network
        self._on_failure = on_failure
        self._bypassed = False
        self._parts = list(parts(network))
        for part in self._parts:
            part.forward = partial(self._call, part.forward, torch.compile(part.forward, dynamic=False))

    @property
    def active(self) -> bool:
        return bool(self._parts)

    def check(self, loss: Callable[[], Tensor], precision: str) -> None:
        """Run one batch both ways, and give up unless the loss and the gradients agree. It leaves no trace."""
        self._bypassed = True
        eager = self._trial(loss)
        self._bypassed = False
        try:
            fused = self._trial(loss)
        except Exception as error:
            return self._fail_with(error)
        for what, wanted, got, allowed in zip(("loss", "gradient"), eager, fused, _TOLERANCES[precision], strict=True):
            apart = float((got - wanted).norm() / wanted.norm().clamp(min=1e-12))
            if self.active and wanted.isfinite().all() and not apart <= allowed:
                self._fail(f"the first step's {what} differs from eager mode's by {apart:.2g}; {allowed} is allowed")

    def undo(self) -> None:
        while self._parts:
            del self._parts.pop().forward

    def _trial(self, loss: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        learning = [parameter for parameter in self._network.parameters() if parameter.requires_grad]
        with on_copied_buffers(self._network):
            value = loss()
            gradients = torch.autograd.grad(value, learning, allow_unused=True, materialize_grads=True)
        return value.detach(), torch.cat([gradient.flatten() for gradient in gradients])

    def _call(self, eager: Callable[..., Any], compiled: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if not self._bypassed and torch.is_grad_enabled():
            try:
                return compiled(*arguments, **options)
            except Exception as error:  # Each new shape is compiled anew, so this may happen at any step.
                self._fail_with(error)
        return eager(*arguments, **options)

    def _fail_with(self, error: Exception) -> None:
        if is_out_of_memory(error):
            raise error
        self._fail(f"compiling failed with {type(error).__name__} ({' '.join(str(error).split())[:300]})")

    def _fail(self, why: str) -> None:
        self.undo()
        self._on_failure(why)
