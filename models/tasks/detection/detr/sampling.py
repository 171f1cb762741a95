"""Multi-scale deformable attention (Zhu et al. 2020, equation 3), from operators that ONNX has."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Sizes = list[tuple[int, int]]
"""Each level's height and width."""


class DeformableAttention(nn.Module):
    """Each head of a query reads a few points near its reference in every level, and takes their weighted mean."""

    cell_sizes: Tensor

    def __init__(self, width: int, heads: int, sizes: Sizes, points: int) -> None:
        super().__init__()
        self.heads, self.sizes, self.points = heads, sizes, points
        self.offsets = nn.Linear(width, heads * len(sizes) * points * 2)
        self.weights = nn.Linear(width, heads * len(sizes) * points)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.register_buffer("cell_sizes", 1 / torch.tensor(sizes).flip(1), persistent=False)
        for layer in (self.value, self.output):
            nn.init.xavier_uniform_(layer.weight)
        for parameter in (self.offsets.weight, self.weights.weight, self.weights.bias, self.value.bias):
            nn.init.zeros_(parameter)
        nn.init.zeros_(self.output.bias)
        # At first each head looks in a direction of its own, and its k-th point lies k steps away.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = F.normalize(torch.stack([angles.cos(), angles.sin()], 1), p=math.inf, dim=1)
        star = directions[:, None, None] * torch.arange(1, points + 1)[:, None]
        self.offsets.bias.data.copy_(star.expand(-1, len(sizes), -1, -1).flatten())

    def forward(self, queries: Tensor, references: Tensor, memory: Tensor, boxes: bool) -> Tensor:
        """`memory` [N,cells,C] holds the levels one after another, each row by row.

        `references` are in 0-1: points [N,Q,2], from which a step is one cell of the level, or `boxes` [N,Q,4] as
        centre and size, where `points` steps reach the edge.
        """
        count, levels = queries.shape[1], len(self.sizes)
        # Queries are the innermost axis from here on, since a CPU is slow at sums and softmaxes over a short one.
        offsets = self.offsets(queries).float().reshape(-1, count, self.heads, levels, self.points, 2)
        offsets = offsets.permute(0, 2, 3, 4, 1, 5).contiguous()
        references = references[:, None, None, None]
        step = references[..., 2:] / (2 * self.points) if boxes else self.cell_sizes[:, None, None]
        grids = ((2 * references[..., :2] - 1) + offsets * (2 * step)).reshape(-1, levels, self.points, count, 2)
        weights = self.weights(queries).float().transpose(1, 2).reshape(-1, 1, levels * self.points, count).softmax(2)
        values = self.value(memory).float().transpose(1, 2)
        head_width = self.value.out_features // self.heads
        parts = zip(
            values.split([height * width for height, width in self.sizes], 2),
            self.sizes,
            grids.unbind(1),
            weights.split(self.points, 2),
            strict=True,
        )
        reads = [
            (F.grid_sample(level.reshape(-1, head_width, *size), grid, align_corners=False) * weight).sum(2)
            for level, size, grid, weight in parts
        ]
        mixed = sum(reads[1:], reads[0]).reshape(-1, self.value.out_features, count)
        return self.output(mixed.transpose(1, 2).to(queries.dtype))
