"""The fastest plain training loop that PyTorch has: channels last, a fused optimiser, and bf16 on a GPU."""

import time
from collections.abc import Callable, Iterator
from itertools import islice, repeat
from typing import Any

import timm
import torch
from torch import Tensor, nn

Batch = tuple[Any, Any]
"""Images and their targets, on the device."""


def images_per_second(
    network: nn.Module, loss: Callable[[Any, Any], Tensor], batches: Iterator[Batch], steps: int, device: str
) -> float:
    """The steps that come first are not timed, since they choose kernels and allocate memory."""
    on_gpu = device == "cuda"
    if on_gpu:
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    network.to(device, memory_format=torch.channels_last).train()
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def run(count: int) -> int:
        seen = 0
        for images, targets in islice(batches, count):
            with torch.autocast(device, torch.bfloat16, enabled=on_gpu):
                value = loss(images, targets)
            value.backward()
            optimiser.step()
            optimiser.zero_grad()
            seen += len(images)
        if on_gpu:
            torch.cuda.synchronize()
        return seen

    run(10 if on_gpu else 2)
    started = time.perf_counter()
    return run(steps) / (time.perf_counter() - started)


def classifier_speed(backbone: str, classes: int, batches: Iterator[Batch], steps: int, device: str) -> float:
    network = timm.create_model(backbone, num_classes=classes)

    def loss(images: Tensor, labels: Tensor) -> Tensor:
        return nn.functional.cross_entropy(network(images), labels)

    return images_per_second(network, loss, batches, steps, device)


def bare_step_speed(backbone: str, classes: int, side: int, batch: int, steps: int, device: str) -> float:
    """On one batch that is already on the device."""
    images = torch.randn(batch, 3, side, side, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(classes, (batch,), device=device)
    return classifier_speed(backbone, classes, repeat((images, labels)), steps, device)
