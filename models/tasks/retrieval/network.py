"""What the embedding networks have in common."""

from collections.abc import Iterable

from torch import nn
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.tensors import Tensors
from models.nets.standardise import Standardise
from models.nets.weights import WeightSource
from models.pipeline import Network
from models.tasks.retrieval.pooling import vector_backbone


class Embedder(Network):
    """A backbone's vector, standardised and projected. A subclass's `head` gives `vector`, which is then normalised."""

    def __init__(self, config: ModelConfig, weights: WeightSource | None) -> None:
        super().__init__()
        model = config.spec.model
        self.backbone = backbone = vector_backbone(model, config.spec.data.image_size, weights)
        self.standardise = Standardise(backbone.channels[0])
        self.project = nn.Linear(backbone.channels[0], model.embedding_size, bias=False)

    def calibrate(self, features: Iterable[Tensors]) -> None:
        self.standardise.fit(batch["0"] for batch in features)

    def decode(self, raw: Tensors) -> Tensors:
        return {"embedding": F.normalize(raw["vector"].float(), dim=1)}
