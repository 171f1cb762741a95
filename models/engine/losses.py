"""Stops a run whose loss is not finite, and reports the loss curves."""

import math
from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from models.core.contract import Reporter
from models.core.errors import JobError
from models.core.tensors import Tensors

_CURVE_POINTS = 200


class _Pending(NamedTuple):
    step: int
    epoch: int
    lr: float
    names: list[str]
    values: Tensor
    copied: torch.cuda.Event | None


class LossMonitor:
    """Reading a step's loss at once would make the host wait for the GPU, so it is read `lag` steps later."""

    def __init__(self, reporter: Reporter, steps: int, lag: int) -> None:
        self._reporter = reporter
        self._steps = steps
        self._lag = lag
        self._pending: deque[_Pending] = deque()
        self._unplotted: list[dict[str, float]] = []

    def add(self, step: int, epoch: int, lr: float, losses: Tensors) -> None:
        values, copied = torch.stack(list(losses.values())), None
        if values.is_cuda:
            values, copied = values.to("cpu", non_blocking=True), torch.cuda.current_stream().record_event()
        self._pending.append(_Pending(step, epoch, lr, list(losses), values, copied))
        self.check(leave=self._lag)

    def check(self, leave: int = 0) -> None:
        """Raise if any loss was not finite, apart from those of the last `leave` steps."""
        while len(self._pending) > leave:
            step, epoch, lr, names, values, copied = self._pending.popleft()
            if copied:
                copied.synchronize()
            losses = dict(zip(names, values.tolist(), strict=True))
            for name, value in losses.items():
                if not math.isfinite(value):
                    raise diverged(f"The {name} loss became {value} at step {step} of epoch {epoch}, with lr {lr:.3g}.")
            self._unplotted.append({"loss": sum(losses.values())} | (losses if len(losses) > 1 else {}))
            # Points start close together, or a long job would show no curve for its first minutes.
            gap = min(math.ceil(self._steps / _CURVE_POINTS), 2 ** (step // 16).bit_length())
            if step in (1, self._steps) or step % gap == 0:
                self._plot(step, epoch, lr)

    def _plot(self, step: int, epoch: int, lr: float) -> None:
        points, self._unplotted = self._unplotted, []
        means = {name: sum(point.get(name, 0.0) for point in points) / len(points) for name in points[-1]}
        self._reporter.curve(step, epoch, means | {"lr": lr})


def diverged(what: str) -> JobError:
    advice = "Lower train.lr, set train.clip_norm, or use train.precision fp32 or bf16."
    return JobError("loss_not_finite", f"{what} {advice}")
