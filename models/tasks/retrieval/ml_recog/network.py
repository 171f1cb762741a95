"""Metric learning on the pairs that the multi-similarity miner of Wang et al. 2019 finds hard."""

from torch import Tensor, nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.precision import without_autocast
from models.nets.weights import WeightSource
from models.tasks.retrieval.ml_recog.losses import (
    Pairs,
    all_pairs,
    hard_pairs,
    multi_similarity,
    supervised_contrastive,
    triplet,
)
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
            pairs = all_pairs(vectors, targets["label"])
            if self.settings.miner_margin is not None:
                pairs = hard_pairs(pairs, self.settings.miner_margin)
            return {self.settings.loss: self._loss(pairs)}

    def _loss(self, pairs: Pairs) -> Tensor:
        settings = self.settings
        if settings.loss == "multi_similarity":
            return multi_similarity(pairs)
        if settings.loss == "contrastive":
            return supervised_contrastive(pairs, settings.temperature)
        return triplet(pairs, settings.margin, F.softplus if settings.loss == "smooth_triplet" else F.relu)
