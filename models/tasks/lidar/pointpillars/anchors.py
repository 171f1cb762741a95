"""Anchors, their assignment to boxes, and the encoding of a box relative to its anchor."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.core.config import ModelConfig
from models.tasks.lidar.pointpillars.encoder import grid_of

YAWS = (0.0, math.pi / 2)
_DIRECTION_OFFSET = math.pi / 4
"""The yaw at which the two direction classes meet. It is diagonal, since few objects point that way."""


class Assignment(NamedTuple):
    chosen: Tensor
    """[N,M,P]: candidate anchors for each box, including all that are assigned to it."""
    owned: Tensor
    """[N,M,P]: whether each candidate is assigned to the box."""
    positive: Tensor
    """[N,anchors]: whether an anchor is assigned to any box."""
    ignored: Tensor
    """[N,anchors]: whether it is left out of the loss, as neither a positive nor background."""


class Anchors(nn.Module):
    """An anchor for each row, column, class and yaw, indexed in that order. They lie in the middle of each cell."""

    xs: Tensor
    ys: Tensor
    shapes: Tensor
    thresholds: Tensor

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        limits, step = config.spec.data.range, 2 * config.spec.model.pillar_size
        specs = [config.spec.model.anchors[name] for name in config.classes]
        self.rows, self.columns = (cells // 2 for cells in grid_of(config))
        self.step = step
        self.kinds = len(specs) * len(YAWS)
        self.count = self.rows * self.columns * self.kinds
        shapes = torch.tensor([[spec.z, *spec.size, turn] for spec in specs for turn in YAWS])
        self.register_buffer("shapes", shapes, persistent=False)
        self.register_buffer("xs", limits[0] + (torch.arange(self.columns)[:, None] + 0.5) * step, persistent=False)
        self.register_buffer("ys", limits[1] + (torch.arange(self.rows)[:, None] + 0.5) * step, persistent=False)
        thresholds = torch.tensor([[spec.matched, spec.unmatched] for spec in specs])
        self.register_buffer("thresholds", thresholds, persistent=False)
        self.window = max(self._span(max(spec.size[:2]), min(spec.matched, spec.unmatched)) for spec in specs)
        """The side, in cells, of the square around a box's centre that holds all anchors that it can match."""
        cells = max(self._span(spec.size[0], spec.matched) * self._span(spec.size[1], spec.matched) for spec in specs)
        self.most_owned = len(YAWS) * cells

    def forward(self, indices: Tensor) -> Tensor:
        cells = indices // self.kinds
        parts = [self.xs[cells % self.columns], self.ys[cells // self.columns], self.shapes[indices % self.kinds]]
        return torch.cat(parts, -1)

    @torch.no_grad()
    def assign(self, boxes: Tensor, labels: Tensor, valid: Tensor) -> Assignment:
        """An anchor gets the box of its class with the highest IoU, if high enough. Each box gets its best anchor."""
        indices, overlap, distance = self._near(boxes, labels)
        matched, unmatched = self.thresholds[labels, None].unbind(3)
        touching, places = (overlap > 0) & valid[..., None], indices.flatten(1)

        def highest(values: Tensor) -> Tensor:
            """For each anchor, the highest of the values that the boxes give it, or 0."""
            return values.new_zeros(len(boxes), self.count).scatter_reduce_(1, places, values.flatten(1), "amax")

        best = highest(overlap * touching).gather(1, places).view_as(overlap)
        # An object smaller than a cell may overlap no anchor, or many equally, so nearness breaks ties.
        nearest = (overlap - 1e-3 * distance).argmax(2, keepdim=True)
        # Each box gives each anchor a priority, and the highest wins. 1 means "ignore". Next come the boxes with the
        # anchor's highest IoU (earlier boxes first), and highest of all the boxes whose best anchor it is.
        count = boxes.shape[1]
        row = torch.arange(count, dtype=torch.int32, device=boxes.device)[:, None]
        claims = torch.where((overlap == best) & (overlap >= matched), count + 1 - row, overlap >= unmatched) * touching
        claims.scatter_(2, nearest, (count + 2 + row) * valid[..., None])
        winning = highest(claims)
        owned = (claims > 1) & (claims == winning.gather(1, places).view_as(claims))
        flags, order = owned.float().topk(min(self.most_owned, owned.shape[2]), dim=2, sorted=False)
        return Assignment(indices.gather(2, order), flags > 0, winning > 1, winning == 1)

    def _span(self, side: float, iou: float) -> int:
        """The most cells in a line whose anchors, of this side, overlap one box of any size by `iou` or more.

        The box that reaches furthest is 1 / iou times as long as the anchor, which can slide from end to end in it.
        """
        return math.ceil(side * (1 / max(iou, 1e-6) - 1) / self.step) + 1

    def _near(self, boxes: Tensor, labels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The anchors of each box's class in its window, with their IoU and their distance from it, as [N,M,W].

        Boxes are snapped to the nearest axis, so an overlap is the product of those along x and along y.
        """
        turns = torch.arange(len(YAWS), device=boxes.device)
        kinds = labels[..., None] * len(YAWS) + turns
        own, theirs = _upright(boxes)[:, :, None], _upright(self.shapes)[kinds]
        lines = []
        for axis, middles in enumerate((self.xs[:, 0], self.ys[:, 0])):
            length, centre = min(self.window, len(middles)), boxes[..., axis, None, None]
            first = ((centre - middles[:1]) / self.step - (length - 1) / 2).round().clamp(0, len(middles) - length)
            cells = first.long() + torch.arange(length, device=boxes.device)
            apart, side, other = (middles[cells] - centre).abs(), own[..., axis, None], theirs[..., axis, None]
            lines.append((cells, apart, ((side + other) / 2 - apart).minimum(side.minimum(other)).clamp(min=0)))
        # From here on the axes are frame, box, yaw, row and column.
        column, across, width = (tensor[..., None, :] for tensor in lines[0])
        row, along, height = (tensor[..., None] for tensor in lines[1])
        shared = width * height
        overlap = shared / ((own.prod(3) + theirs.prod(3))[..., None, None] - shared)
        indices = (row * self.columns + column) * self.kinds + kinds[..., None, None]
        return indices.flatten(2), overlap.flatten(2), across.hypot(along).expand_as(overlap).flatten(2)


def _upright(boxes: Tensor) -> Tensor:
    """The sides along x and y once snapped to the nearest axis. Rows end with length, width, height and yaw."""
    sides, across = boxes[..., -4:-2], boxes[..., -1:].sin().abs() > math.sqrt(0.5)
    return torch.where(across, sides.flip(-1), sides)


def _units(anchors: Tensor) -> Tensor:
    diagonal = (anchors[..., 3:4] ** 2 + anchors[..., 4:5] ** 2).sqrt()
    return torch.cat([diagonal, diagonal, anchors[..., 5:6]], -1)


def encode(boxes: Tensor, anchors: Tensor) -> tuple[Tensor, Tensor]:
    """The seven regression targets, and the direction class that says which end of the box is its front."""
    shifts, sizes = (boxes[..., :3] - anchors[..., :3]) / _units(anchors), boxes[..., 3:6] / anchors[..., 3:6]
    directions = ((boxes[..., 6] - _DIRECTION_OFFSET) % (2 * math.pi) >= math.pi).long()
    return torch.cat([shifts, sizes.log(), boxes[..., 6:] - anchors[..., 6:]], -1), directions


def decode(codes: Tensor, directions: Tensor, anchors: Tensor) -> Tensor:
    """Boxes, with a yaw from -pi to pi."""
    centres = anchors[..., :3] + codes[..., :3] * _units(anchors)
    sizes = anchors[..., 3:6] * codes[..., 3:6].clamp(-5, 5).exp()
    yaw = anchors[..., 6] + codes[..., 6] - _DIRECTION_OFFSET
    yaw = yaw - (yaw / math.pi).floor() * math.pi + _DIRECTION_OFFSET + math.pi * directions
    return torch.cat([centres, sizes, torch.where(yaw > math.pi, yaw - 2 * math.pi, yaw)[..., None]], -1)
