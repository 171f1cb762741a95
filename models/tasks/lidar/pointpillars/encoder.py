"""The pillar feature net: from raw points to a feature map in bird's-eye view."""

from typing import Any

import torch
from torch import Tensor, nn

from models.core.config import ModelConfig


def grid_of(config: ModelConfig) -> tuple[int, int]:
    """The pillars along y and along x."""
    limits, pillar = config.spec.data.range, config.spec.model.pillar_size
    return round((limits[4] - limits[1]) / pillar), round((limits[3] - limits[0]) / pillar)


class _Scatter(torch.autograd.Function):
    """Exports as a plain ScatterElements. PyTorch's own export adds If nodes, which some runtimes refuse."""

    @staticmethod
    def forward(context: Any, table: Tensor, indices: Tensor, values: Tensor, largest: bool) -> Tensor:
        return table.scatter_reduce(0, indices, values, "amax" if largest else "sum")

    @staticmethod
    def symbolic(graph: Any, table: Any, indices: Any, values: Any, largest: bool) -> Any:
        return graph.op("ScatterElements", table, indices, values, axis_i=0, reduction_s="max" if largest else "add")


class _Largest(torch.autograd.Function):
    """Max-pools the rows in each cell, starting from zero. Its backward pass is faster than PyTorch's own."""

    @staticmethod
    def forward(context: Any, values: Tensor, cells: Tensor, count: int) -> Tensor:
        pooled = values.new_zeros(count, values.shape[1])
        pooled.scatter_reduce_(0, cells[:, None].expand_as(values), values, "amax")
        context.save_for_backward(values, cells, pooled)
        return pooled

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        values, cells, pooled = context.saved_tensors
        winners = pooled.index_select(0, cells).eq_(values)
        # Points that tie for the maximum, such as duplicates, share the gradient.
        shares = torch.zeros_like(pooled).index_add_(0, cells, winners).clamp_(min=1).reciprocal_().mul_(gradients[0])
        return winners.mul_(shares.index_select(0, cells)), None, None


def _pooled(values: Tensor, cells: Tensor, count: Any, largest: bool) -> Tensor:
    """The sum or the maximum of the rows in each of `count` cells, starting from zero."""
    width = int(values.shape[1])
    if torch.onnx.is_in_onnx_export():
        return _Scatter.apply(values.new_zeros(count, width), cells[:, None].expand_as(values), values, largest)
    if largest:
        return _Largest.apply(values, cells, count)
    return values.new_zeros(count, width).index_add_(0, cells, values)


class Pillars(nn.Module):
    """Unlike the paper, it has no limit on pillars or on points in each, since points are scattered and not padded."""

    low: Tensor
    high: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        limits, self.width = config.spec.data.range, config.spec.model.pillar_width
        self.pillar, (self.rows, self.columns) = config.spec.model.pillar_size, grid_of(config)
        self.intensity_scale = config.details["intensity_scale"]
        self.register_buffer("low", torch.tensor(limits[:3]), persistent=False)
        self.register_buffer("high", torch.tensor(limits[3:]), persistent=False)
        self.linear = nn.Linear(10, self.width, bias=False)
        self.norm = nn.BatchNorm1d(self.width, eps=1e-3)

    def forward(self, points: Tensor, counts: Tensor) -> Tensor:
        within = ((points[..., :3] >= self.low) & (points[..., :3] < self.high)).float().sum(2) > 2.5
        valid = within & (torch.arange(int(points.shape[1]), device=points.device) < counts.long()[:, None])
        points = torch.where(valid[..., None], points, 0)
        places = ((points[..., :2] - self.low[:2]) * (1 / self.pillar)).floor()
        column, row = places[..., 0].clamp(0, self.columns - 1), places[..., 1].clamp(0, self.rows - 1)
        frame = torch.arange(points.shape[0], device=points.device)[:, None]
        cells = ((frame * self.rows + row.long()) * self.columns + column.long()).flatten()
        count = points.shape[0] * (self.rows * self.columns)
        points, places, valid = points.flatten(0, 1), places.flatten(0, 1), valid.flatten()
        weights = valid.float()[:, None]
        sums = _pooled(torch.cat([points[:, :3], weights], 1), cells, count, False)[cells]
        middle, half = (self.high + self.low) / 2, (self.high - self.low) / 2
        # Each value is brought near -1 to 1. In metres, the position would drown the offsets.
        unit = torch.cat([half.new_full((2,), self.pillar / 2), half[2:] / 2])
        decorated = [
            (points[:, :3] - middle) / half,
            points[:, 3:] / self.intensity_scale,
            (points[:, :3] - sums[:, :3] / sums[:, 3:].clamp(min=1)) / unit,
            (points[:, :2] - self.low[:2] - (places + 0.5) * self.pillar) / unit[:2],
            (points[:, 2:3] - middle[2]) / unit[2],
        ]
        if self.norm.training:
            # Pooling starts from zero, which does the ReLU's work.
            features = self._batch_normed(torch.cat(decorated, 1), weights)
        else:
            features = torch.relu(self.norm(self.linear(torch.cat(decorated, 1)))) * weights
        image = _pooled(features, cells, count, True)
        return image.reshape(-1, self.rows, self.columns, self.width).permute(0, 3, 1, 2)

    def _batch_normed(self, inputs: Tensor, weights: Tensor) -> Tensor:
        """`linear` and then `norm`, with the statistics of the rows whose weight is 1. Those of weight 0 give zeros.

        A linear layer's means and variances follow from its inputs' mean and covariance. Both layers are therefore one
        matrix, and the statistics take no pass over the wider outputs.
        """
        norm, matrix, count = self.norm, self.linear.weight, weights.sum()
        mean = (inputs * weights).sum(0) / count.clamp(min=1)
        centred = (inputs - mean) * weights
        covariance = centred.T @ centred / count.clamp(min=1)
        variance = (matrix[:, :, None] * covariance * matrix[:, None]).sum((1, 2)).clamp(min=0)
        with torch.no_grad():
            assert norm.running_mean is not None and norm.running_var is not None
            assert norm.num_batches_tracked is not None and norm.momentum is not None
            share = norm.momentum * (count > 1)
            norm.running_mean.lerp_((matrix * mean).sum(1), share)
            norm.running_var.lerp_(variance * count / (count - 1).clamp(min=1), share)
            norm.num_batches_tracked.add_(1)
        scale = norm.weight * (variance + norm.eps).rsqrt()
        return torch.cat([centred, weights], 1) @ torch.cat([matrix.T * scale, norm.bias[None]])
