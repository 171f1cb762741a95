"""Luo et al. 2019, "Bag of Tricks and a Strong Baseline for Deep Person Re-identification".

The triplet and centre losses use the features before a batch norm (BNNeck). The identity loss and the embedding
use those after it, where classes are told apart by direction.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.tasks.retrieval.network import Embedder

CENTRE_RATE = 0.5


class ReIdentifier(Embedder):
    centres: Tensor

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config, weights)
        model, self.settings = config.spec.model, config.spec.train
        if model.last_stride == 1:
            keep_last_resolution(self.backbone)
        self.neck: nn.Module = nn.Identity()
        if model.neck:
            self.neck = nn.BatchNorm1d(model.embedding_size)
            self.neck.bias.requires_grad_(False)
        self.classifier = nn.Linear(model.embedding_size, len(config.classes), bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)
        self.register_buffer("centres", torch.zeros(len(config.classes), model.embedding_size))

    def head(self, features: Tensors) -> Tensors:
        pooled = self.project(self.standardise(features["0"]))
        return {"pooled": pooled, "vector": self.neck(pooled)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        labels, raw, settings = targets["label"], self.head(features), self.settings
        logits, pooled = self.classifier(raw["vector"]).float(), raw["pooled"].float()
        losses = {"identity": F.cross_entropy(logits, labels, label_smoothing=settings.label_smoothing)}
        with without_autocast(pooled.device):
            if settings.triplet_weight:
                losses["triplet"] = settings.triplet_weight * batch_hard_triplet(pooled, labels, settings.margin)
            if settings.centre_weight:
                losses["centre"] = settings.centre_weight * centre_loss(pooled, labels, self.centres)
        return losses


def keep_last_resolution(backbone: nn.Module) -> None:
    """Take the stride out of a ResNet's last stage. Other architectures have no `layer4`, and stay as they are."""
    for name, module in backbone.named_modules():
        if ".layer4.0." in name and isinstance(module, nn.Conv2d):
            module.stride = (1, 1)
        elif ".layer4.0." in name and isinstance(module, nn.AvgPool2d):
            module.kernel_size = module.stride = 1


def batch_hard_triplet(features: Tensor, labels: Tensor, margin: float) -> Tensor:
    """Hermans et al. 2017: an anchor's farthest positive must be nearer, by the margin, than its nearest negative."""
    squares = features.square().sum(1)
    distances = (squares[:, None] + squares - 2 * features @ features.T).clamp(min=1e-12).sqrt()
    same = labels[:, None] == labels
    farthest, nearest = distances.masked_fill(~same, 0).amax(1), distances.masked_fill(same, torch.inf).amin(1)
    return F.relu(farthest - nearest + margin).mean()


def centre_loss(features: Tensor, labels: Tensor, centres: Tensor) -> Tensor:
    """The mean squared distance to the class's centre. It also moves `centres`, by the rule of Wen et al. 2016."""
    offsets = features - centres[labels]
    with torch.no_grad():
        counts = (labels[:, None] == labels).sum(1, keepdim=True)
        # A batch that overflowed in fp16 is skipped by the optimiser, and must not change the centres either.
        centres.index_add_(0, labels, (CENTRE_RATE * offsets / (1 + counts)).nan_to_num(0, 0, 0))
    return offsets.square().sum(1).mean()
