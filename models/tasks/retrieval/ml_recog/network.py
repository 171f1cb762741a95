"""Metric learning on the pairs that the multi-similarity miner of Wang et al. 2019 finds hard."""

from torch import nn

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.tasks.retrieval.ml_recog.losses import metric_loss
from models.tasks.retrieval.network import Embedder


class MetricLearner(Embedder):
    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__(config, weights)
        self.settings = config.spec.train
        self.dropout = nn.Dropout(config.spec.model.dropout)

    def head(self, features: Tensors) -> Tensors:
        return {"vector": self.project(self.dropout(self.standardise(features["0"])))}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        vectors = self.head(features)["vector"].float()
        with without_autocast(vectors.device):
            return {self.settings.loss: metric_loss(vectors, targets["label"], self.settings)}
