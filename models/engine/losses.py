"""Keeps watch over the loss, and draws its curves."""

import math

import torch
from torch import Tensor

from models.contract import Reporter
from models.errors import JobError
from models.pipeline import Tensors

_CURVE_POINTS = 200


class LossWatch:
    """Reading a loss makes the host wait for the GPU, so there it is read only every few steps."""

    def __init__(self, reporter: Reporter, steps: int, read_every: int) -> None:
        self._reporter = reporter
        self._steps = steps
        self._read_every = read_every
        self._unread: list[tuple[int, int, float, list[str], Tensor]] = []
        self._unplotted: list[dict[str, float]] = []

    def add(self, step: int, epoch: int, lr: float, losses: Tensors) -> None:
        self._unread.append((step, epoch, lr, list(losses), torch.stack(list(losses.values()))))
        if len(self._unread) >= self._read_every:
            self.check()

    def check(self) -> None:
        """Raise if any loss so far was not finite."""
        unread, self._unread = self._unread, []
        for step, epoch, lr, names, values in unread:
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
