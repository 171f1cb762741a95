"""Detection without NMS: a second head learns to keep one cell for each object.

The usual head still learns from many cells of each object, which trains the network far sooner (Wang et al. 2024,
YOLOv10). The selector adds one number to all of a cell's class logits, and so only has to learn which of an object's
cells to silence (Zhou et al. 2021).
"""

import torch
from torch import Tensor, nn
from torchvision.ops import Conv2dNormActivation

from models.core.tensors import Tensors
from models.tasks.detection.outputs import gather_rows, pad_detections, top_k

SELECTOR_WIDTH = 32
LOYALTY = 2
"""The power of a cell's own score in the choice. It keeps the choice from wandering among equally good neighbours."""


def selector(width: int) -> nn.Sequential:
    """One level's selector. At first it changes no score."""
    last = nn.Conv2d(SELECTOR_WIDTH, 1, 3, padding=1)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(*Conv2dNormActivation(width, SELECTOR_WIDTH, 3), last)


@torch.no_grad()
def chosen(logits: Tensor, quality: Tensor, power: float = LOYALTY) -> Tensor:
    """Of each object's K cells [N,M,K], one keeps a target score, which is the best of them all. The others get 0."""
    best = (quality.log() + power * nn.functional.logsigmoid(logits)).argmax(2, keepdim=True)
    return torch.zeros_like(quality).scatter_(2, best, quality.amax(2, keepdim=True))


def best_detections(boxes: Tensor, scores: Tensor, count: int) -> Tensors:
    """The `count` highest of the scores [N,cells,C], with their boxes [N,cells,4]."""
    cells, classes = int(scores.shape[1]), int(scores.shape[2])
    scores, flat = top_k(scores.flatten(1), min(count, cells * classes))
    rows = torch.div(flat, classes, rounding_mode="trunc")
    return pad_detections(gather_rows(boxes, rows), scores, flat - rows * classes, count)
