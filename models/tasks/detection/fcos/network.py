"""FCOS (Tian et al. 2019): every cell of a feature pyramid predicts class scores and one box, with no anchors.

Two later refinements make it learn in far fewer steps. Cells are assigned by how well they already predict, not by
size ranges (see `assign`), and the class score itself learns the box's quality, which replaces centre-ness.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.backbones import build_backbone
from models.nets.standardise import StandardMaps
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.detection.fcos.assign import assign, inside
from models.tasks.detection.fcos.nms import nms
from models.tasks.detection.fcos.overlap import distance_iou_loss
from models.tasks.detection.fcos.pyramid import Pyramid, Size, block
from models.tasks.detection.outputs import PRIOR_LOGIT, gather_rows

START_SIDE = 4
BOX_WEIGHT = 2.5
MAX_RARITY = 25


class Fcos(Network):
    cells: Tensor
    class_weights: Tensor
    to_pixels: Tensor

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        self.settings = model = config.spec.model
        self.size = config.spec.data.image_size
        self.backbone = backbone = build_backbone(model, self.size, "maps", weights)
        self.pyramid = Pyramid(self.size, backbone.channels, backbone.sizes, model.width, model.levels)
        self.standardise = StandardMaps({str(index): backbone.channels[index] for index in self.pyramid.used})
        self.tower = nn.Sequential(*(block(model.width, model.width) for _ in range(model.depth)))
        self.classify = nn.Conv2d(model.width, len(config.classes), 1)
        self.locate = nn.Conv2d(model.width, 4, 3, padding=1)
        for layer, bias in ((self.classify, PRIOR_LOGIT), (self.locate, 0.0)):
            nn.init.normal_(layer.weight, std=0.01)
            assert layer.bias is not None
            nn.init.constant_(layer.bias, bias)
        self.register_buffer("cells", torch.cat([_cells(size) for size in self.pyramid.sizes]), persistent=False)
        self.register_buffer("class_weights", _class_weights(config), persistent=False)
        self.register_buffer("to_pixels", torch.tensor(self.size[::-1] * 2).float(), persistent=False)

    def encode(self, inputs: Tensors) -> Tensors:
        maps = self.backbone(inputs["images"])
        features = {str(index): maps[index] for index in self.pyramid.used}
        if self.pyramid.pixel_size:
            features["pixels"] = F.interpolate(inputs["images"], self.pyramid.pixel_size, mode="bilinear")
        return features

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(features)

    def head(self, features: Tensors) -> Tensors:
        levels = [self.tower(level) for level in self.pyramid(self.standardise(features), features.get("pixels"))]
        logits, offsets = (
            torch.cat([layer(level).flatten(2).transpose(1, 2) for level in levels], 1).float()
            for layer in (self.classify, self.locate)
        )
        # A centre and a size, unlike distances to four sides, can describe a box that lies between cell centres.
        centres = self.cells[:, :2] + offsets[..., :2] * self.cells[:, 2:]
        half = offsets[..., 2:].clamp(max=6.0).exp() * (self.cells[:, 2:] * START_SIDE / 2)
        return {"logits": logits, "boxes": torch.cat([centres - half, centres + half], 2)}

    def decode(self, raw: Tensors) -> Tensors:
        boxes, scores = raw["boxes"].clamp(0.0, 1.0), raw["logits"].sigmoid()
        return nms(boxes, scores, self.settings.max_detections, self.settings.nms_iou)

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        raw = self.head(features)
        logits, boxes, valid = raw["logits"], raw["boxes"], targets["valid"]
        true_boxes, labels = targets["boxes"] * valid[..., None], targets["labels"] * valid
        cells, quality = assign(self.cells, logits, boxes, true_boxes, labels, valid)
        places = (cells * logits.shape[2] + labels[..., None]).flatten(1)
        wanted = torch.zeros_like(logits).flatten(1).scatter_add_(1, places, quality.flatten(1)).view_as(logits)
        ignored = (inside(self.cells, targets["ignore"]) & targets["ignored"][..., None]).any(1)
        counted = ~ignored | (wanted.sum(2) > 0)
        # Each object's weights sum to the same total. Otherwise a small one, with few good cells, would barely count.
        weight = quality / quality.sum(2, keepdim=True).clamp(min=1e-6) * self.class_weights[labels, None]
        # Quality focal loss (Li et al. 2020): cross-entropy that fades as a score nears its target.
        entropy = F.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
        # A class's weight also applies to its negatives, so that its scores stay calibrated.
        focal = (entropy * (logits.sigmoid() - wanted).square() * self.class_weights).sum(2)
        chosen = gather_rows(boxes, cells.flatten(1)).unflatten(1, cells.shape[1:])
        misplaced = distance_iou_loss(chosen * self.to_pixels, true_boxes[:, :, None] * self.to_pixels)
        return {
            "class": (focal * counted).sum() / wanted.sum().clamp(min=len(logits)),
            "box": BOX_WEIGHT * (misplaced * weight).sum() / weight.sum().clamp(min=1e-6),
        }


def _class_weights(config: ModelConfig) -> Tensor:
    """Higher for rare classes, and 1 for the average object."""
    objects = config.details.get("training_objects", {})
    counts = torch.tensor([float(objects.get(name, 1)) for name in config.classes])
    weights = counts.clamp(min=counts.max() / MAX_RARITY) ** -config.spec.train.class_balance
    return weights * counts.sum() / (weights * counts).sum()


def _cells(size: Size) -> Tensor:
    """Each cell's centre x and y, width and height, in 0-1, row by row."""
    height, width = size
    y, x = torch.meshgrid(torch.arange(height) + 0.5, torch.arange(width) + 0.5, indexing="ij")
    ones = torch.ones_like(x)
    return torch.stack([x / width, y / height, ones / width, ones / height], 2).flatten(0, 1)
