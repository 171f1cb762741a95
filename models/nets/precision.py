"""Keeps part of a network in float32, whatever precision the rest trains in."""

from contextlib import AbstractContextManager, nullcontext

import torch


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Operators keep their inputs' types. `torch.autocast` alone refuses a device that has none, such as meta."""
    return torch.autocast(device.type, enabled=False) if torch.amp.is_autocast_available(device.type) else nullcontext()
