"""Pillars, a convolutional backbone in bird's-eye view, and the anchor head."""

from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.ops import Conv2dNormActivation, sigmoid_focal_loss

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.detection.outputs import PRIOR_LOGIT, gather_rows, pad_detections, top_k
from models.tasks.lidar.pointpillars import anchors
from models.tasks.lidar.pointpillars.encoder import Pillars

_block = partial(Conv2dNormActivation, norm_layer=partial(nn.BatchNorm2d, eps=1e-3))


class Upsample(nn.Module):
    """A transposed convolution whose kernel is its stride, written as a matrix product, which trains faster."""

    def __init__(self, inputs: int, width: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.linear = nn.Linear(inputs, factor * factor * width, bias=False)
        self.norm = nn.BatchNorm1d(width, eps=1e-3)

    def forward(self, image: Tensor) -> Tensor:
        """From [N,C,H,W] to [N,cells,width]."""
        rows, columns, width = int(image.shape[2]), int(image.shape[3]), self.norm.num_features
        blocks = self.linear(image.permute(0, 2, 3, 1)).reshape(-1, columns, self.factor, self.factor * width)
        cells = torch.relu(self.norm(blocks.transpose(1, 2).reshape(-1, width)))
        return cells.reshape(-1, rows * columns * self.factor**2, width)


class BevBackbone(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        spec = config.spec.model
        self.pillars = Pillars(config)
        self.stages, self.necks = nn.ModuleList(), nn.ModuleList()
        for level, (inputs, width) in enumerate(pairwise([spec.pillar_width, *spec.widths])):
            layers = [_block(inputs, width, stride=2), *(_block(width, width) for _ in range(spec.depths[level]))]
            self.stages.append(nn.Sequential(*layers))
            self.necks.append(Upsample(width, spec.neck_width, 2**level))

    def forward(self, points: Tensor, counts: Tensor) -> Tensor:
        # Half precision can't resolve centimetres at 70 m.
        with without_autocast(points.device):
            image = self.pillars(points, counts)
        levels = []
        for stage, neck in zip(self.stages, self.necks, strict=True):
            image = stage(image)
            levels.append(neck(image))
        return torch.cat(levels, 2)


class PointPillars(Network):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        self.spec, self.classes = config.spec.model, config.classes
        self.backbone = BevBackbone(config)
        self.anchors = anchors.Anchors(config)
        width, kinds = self.spec.neck_width * len(self.spec.widths), self.anchors.kinds
        self.logits = nn.Linear(width, kinds)
        self.codes = nn.Linear(width, kinds * 9)
        """For each kind of anchor, a box's seven numbers and two logits for its direction."""
        nn.init.constant_(self.logits.bias, PRIOR_LOGIT)
        nn.init.normal_(self.codes.weight, std=0.001)
        nn.init.zeros_(self.codes.bias)

    def encode(self, inputs: Tensors) -> Tensors:
        return {"0": self.backbone(inputs["points"], inputs["num_points"])}

    def head(self, features: Tensors) -> Tensors:
        codes = self.codes(features["0"])
        return {"logits": self.logits(features["0"]).flatten(1), "codes": codes.reshape(-1, self.anchors.count, 9)}

    def decode(self, raw: Tensors) -> Tensors:
        count = self.spec.max_detections
        logits, chosen = top_k(raw["logits"], min(count, self.anchors.count))
        codes, turns = gather_rows(raw["codes"], chosen), len(anchors.YAWS)
        boxes = anchors.decode(codes[..., :7], (codes[..., 8] > codes[..., 7]).float(), self.anchors(chosen))
        return pad_detections(boxes, logits.sigmoid(), chosen // turns % len(self.classes), count)

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        # Running both heads as one layer saves computing and adding two gradients for the large feature map.
        weight = torch.cat([self.logits.weight, self.codes.weight])
        bias = torch.cat([self.logits.bias, self.codes.bias])
        logits, codes = F.linear(features["0"], weight, bias).split([self.anchors.kinds, self.anchors.kinds * 9], 2)
        valid = targets["valid"]
        # Padded rows get a size of 1, since the encoding takes its logarithm.
        boxes = targets["boxes"].masked_fill(~valid[..., None], 1)
        chosen, owned, positive, ignored = self.anchors.assign(boxes, targets["labels"] * valid, valid)
        weights = 1 / (positive.sum(1).clamp(min=1) * len(boxes))
        focal = sigmoid_focal_loss(logits.flatten(1).float(), positive.float(), 0.25, 2)
        codes = gather_rows(codes.reshape(len(codes), -1, 9), chosen.flatten(1)).float().unflatten(1, chosen.shape[1:])
        wanted, backwards = anchors.encode(boxes[:, :, None], self.anchors(chosen))
        errors, turned, ends = codes.split([6, 1, 2], 3)
        errors = torch.cat([errors - wanted[..., :6], (turned - wanted[..., 6:]).sin()], 3)
        box = F.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=1 / 9).sum(3)
        # The cross-entropy of two logits depends only on their difference.
        direction = F.softplus(ends.diff()[..., 0] * (1 - 2 * backwards))
        shares = owned * weights[:, None, None]
        return {
            "class": ((focal * ~ignored).sum(1) * weights).sum(),
            "box": 2 * (box * shares).sum(),
            "direction": 0.2 * (direction * shares).sum(),
        }
