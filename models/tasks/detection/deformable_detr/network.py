"""Deformable DETR (Zhu et al. 2020) in one stage, with iterative box refinement."""

import math

import torch
from torch import Tensor, nn

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.weights import WeightSource
from models.tasks.detection.detr.detector import DeformableDetector
from models.tasks.detection.detr.levels import sine_code
from models.tasks.detection.detr.losses import matched_losses, named
from models.tasks.detection.detr.transformer import Decoder, Predictions

TEMPERATURE = 10_000
FIRST_SIDE = 0.1


class DeformableDetr(DeformableDetector):
    """A query is a learned content and a learned position, from which a linear layer gives its first box's centre."""

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config, weights, TEMPERATURE)
        model = config.spec.model
        self.decoder = Decoder(model, self.levels.sizes, self.classes, shared_heads=False, look_twice=False)
        # The paper initialises content, position and reference at random. Training needs far fewer steps if all queries
        # start with the same content, evenly spread reference points, and sinusoidal encodings of those points.
        centres = _evenly_spread(self.queries)
        position = sine_code(centres, model.width // 2, temperature=20)
        position[:, -2:] = centres.logit()
        self.content = nn.Parameter(torch.randn(model.width).repeat(self.queries, 1))
        self.position = nn.Parameter(position)
        self.reference = nn.Linear(model.width, 2)
        self.reference.weight.data.copy_(torch.eye(model.width)[-2:])
        nn.init.zeros_(self.reference.bias)

    def head(self, features: Tensors) -> Tensors:
        logits, boxes = self._predict(features)
        return {"logits": logits[-1], "centred_boxes": boxes[-1]}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        return named(matched_losses(self._predict(features), targets, self.spec.train))

    def _predict(self, features: Tensors) -> Predictions:
        memory = self.memory(features)
        centres = self.reference(self.position).float()
        anchors = torch.cat([centres, torch.full_like(centres, math.log(FIRST_SIDE / (1 - FIRST_SIDE)))], 1)
        content, anchors = (tensor.expand(memory.shape[0], -1, -1) for tensor in (self.content, anchors))
        return self.decoder(content, anchors, lambda boxes: self.position, memory)


def _evenly_spread(count: int) -> Tensor:
    """A Fibonacci lattice, which unlike a grid covers the unit square evenly with any number of points."""
    index = torch.arange(count) + 0.5
    return torch.stack([index / count, index * (math.sqrt(5) - 1) / 2 % 1], 1) * 0.96 + 0.02
