"""Fused kernels through torch.compile, used only while they work and agree with eager mode."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from models.engine.blocks import parts
from models.engine.device import is_out_of_memory, is_slim_shortcut

_MOST_COMPILATIONS = 64
"""Of one function. Parts of one class share their `forward`, and a head's part may run on every level of a pyramid."""


class Fused:
    """Compiles a network's parts for training. Validation stays in eager mode, which spares it a second compilation."""

    def __init__(self, network: nn.Module, cache: Path, budget: float, on_failure: Callable[[str], None]) -> None:
        """`budget` is the share of the activations to keep. `on_failure` hears why, once all is eager again."""
        import torch._dynamo.config as dynamo
        import torch._functorch.config as autograd
        import torch._inductor.config as inductor

        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache / "compiled")
        autograd.activation_memory_budget = budget
        autograd.force_non_lazy_backward_lowering = True  # A failure then shows where it can be caught.
        inductor.fallback_random = True  # Dropout draws what it would in eager mode.
        dynamo.recompile_limit = _MOST_COMPILATIONS
        dynamo.fail_on_recompile_limit_hit = True  # Otherwise the part would run eagerly, and nobody would know.
        self._on_failure = on_failure
        self._parts = list(parts(network))
        for part in self._parts:
            # The compiler would put such a layer back into channels-last.
            slim = any(map(is_slim_shortcut, part.modules()))
            compiled = torch.compile(
                part.forward, dynamic=False, options={"layout_optimization": False} if slim else None
            )
            part.forward = partial(self._call, part.forward, compiled)

    @property
    def active(self) -> bool:
        return bool(self._parts)

    def check(self, difference: Callable[[], str | None]) -> None:
        """Give up unless `difference`, which runs a step, finds none."""
        try:
            found = difference()
        except Exception as error:
            return self._fail_with(error)
        if found and self.active:
            self._fail(found)

    def undo(self) -> None:
        while self._parts:
            del self._parts.pop().forward

    def _call(self, eager: Callable[..., Any], compiled: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        if torch.is_grad_enabled():
            try:
                return compiled(*arguments, **options)
            except Exception as error:  # Each new shape is compiled anew, so this may happen at any step.
                self._fail_with(error)
        return eager(*arguments, **options)

    def _fail_with(self, error: Exception) -> None:
        if is_out_of_memory(error):
            raise error
        self._fail(f"compiling failed with {describe(error)}")

    def _fail(self, why: str) -> None:
        self.undo()
        self._on_failure(why)


def describe(error: Exception) -> str:
    return f"{type(error).__name__} ({' '.join(str(error).split())[:300]})"
