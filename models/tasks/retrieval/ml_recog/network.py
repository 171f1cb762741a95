"""Metric learning on the pairs that the multi-similarity miner of Wang et al. 2019 finds hard."""

from collections.abc import Iterable

import torch
from torch import nn

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.tasks.retrieval.ml_recog.discriminants import discriminants
from models.tasks.retrieval.ml_recog.losses import metric_loss
from models.tasks.retrieval.network import Embedder

_LDA_GAIN = 100
"""An LDA's weights are stored this much larger, and their inputs this much smaller. The embedding is the same, but a
learning rate that suits random weights then refines these and doesn't overwrite them."""


class MetricLearner(Embedder):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config, weights)
        self.settings = config.spec.train
        self.dropout = nn.Dropout(config.spec.model.dropout)

    def initialise_head(self, batches: Iterable[tuple[Tensors, Tensors]]) -> None:
        if not self.settings.lda_start:
            return
        pairs = [(features["0"], targets["label"]) for features, targets in batches]
        vectors, labels = map(torch.cat, zip(*pairs, strict=True))
        self.standardise.fit([vectors])
        directions = discriminants(self.standardise(vectors).cpu(), labels.cpu(), self.project.out_features)
        self.project.weight[: len(directions)].copy_(directions * _LDA_GAIN)
        self.standardise.scale /= _LDA_GAIN

    def head(self, features: Tensors) -> Tensors:
        return {"vector": self.project(self.dropout(self.standardise(features["0"])))}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        vectors = self.head(features)["vector"].float()
        with without_autocast(vectors.device):
            return {self.settings.loss: metric_loss(vectors, targets["label"], self.settings)}
