"""Activation checkpointing: keeps fewer activations for the backward pass, by computing some blocks twice."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from models.engine.blocks import blocks


@contextmanager
def on_copied_buffers(module: nn.Module) -> Iterator[None]:
    """An extra pass must not count again in running statistics."""
    held = [(each, name, buffer) for each in module.modules() for name, buffer in each.named_buffers(recurse=False)]
    for each, name, buffer in held:
        setattr(each, name, buffer.clone())
    try:
        yield
    finally:
        for each, name, buffer in held:
            setattr(each, name, buffer)


def saved_bytes(network: nn.Module, forward: Callable[[], object]) -> Counter[nn.Module | None]:
    """What a forward pass saves for the backward one, by block; None stands for the rest. Weights don't count.

    Nothing is really kept, so this fits where the step itself would not.
    """
    sizes: Counter[nn.Module | None] = Counter()
    inside: list[nn.Module | None] = [None]
    weights = {tensor.untyped_storage().data_ptr() for tensor in network.state_dict().values()}
    # A weak reference keeps its storage's identity from being reused, but not its memory.
    seen: set[object] = set()

    def count(tensor: Tensor) -> None:
        storage = tensor.untyped_storage()
        identity = torch.multiprocessing.reductions.StorageWeakRef(storage)
        if storage.data_ptr() not in weights and identity not in seen:
            seen.add(identity)
            sizes[inside[-1]] += storage.nbytes()

    def leave(*_: object) -> None:
        inside.pop()

    with ExitStack() as stack, on_copied_buffers(network):
        for block in blocks(network):
            stack.enter_context(block.register_forward_pre_hook(lambda block, _: inside.append(block)))
            stack.enter_context(block.register_forward_hook(leave))
        with torch.autograd.graph.saved_tensors_hooks(count, lambda _: torch.empty(0)):
            forward()
    return sizes


class Recomputed:
    """Checkpoints the heaviest blocks, until what is still saved is within a share of what was."""

    def __init__(self, network: nn.Module, forward: Callable[[], object], share: float) -> None:
        sizes = saved_bytes(network, forward)
        self.whole = self.kept = sizes.total()
        self.blocks: list[nn.Module] = []
        waiting = [block for block, _ in sizes.most_common() if block is not None]
        # A block still keeps its inputs, which only measuring again tells.
        while waiting and self.kept > share * self.whole:
            expected = self.kept
            while waiting and expected > share * self.whole:
                expected -= sizes[waiting[0]]
                self._checkpoint(waiting.pop(0))
            self.kept = saved_bytes(network, forward).total()

    def undo(self) -> None:
        while self.blocks:
            del self.blocks.pop().forward

    def _checkpoint(self, block: nn.Module) -> None:
        block.forward = partial(_twice, block, block.forward)
        self.blocks.append(block)


def _twice(block: nn.Module, forward: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*arguments, **options)

    def contexts() -> tuple[Any, Any]:
        return nullcontext(), on_copied_buffers(block)

    return checkpoint(partial(forward, **options), *arguments, use_reentrant=False, context_fn=contexts)
