"""model.safetensors, which alone is enough to rebuild a model."""

from dataclasses import dataclass
from pathlib import Path

from models.card import ModelCard
from models.contract import Json
from models.engine.tensor_files import read_document, read_tensors, write_tensors
from models.errors import JobError
from models.nets.channels import narrow
from models.nets.weights import WeightSource
from models.pipeline import Network, load_pipeline


@dataclass(frozen=True)
class Model:
    card: ModelCard
    network: Network
    validation: Json
    """`dataset_sha256` and `metrics`: what the model scored when it was trained, and on which data."""


def build_network(card: ModelCard, weights: WeightSource | None) -> Network:
    """The card's network, with the widths that pruning left. Without a source, no pretrained weights are fetched."""
    network = load_pipeline(card.pipeline).network(card, weights)
    narrow(network, card.pruned)
    return network


def save_model(path: Path, model: Model) -> None:
    """Layer shapes are those of the stored tensors, in the file's header."""
    write_tensors(path, model.network.state_dict(), model.card.to_json() | {"validation": model.validation})


def load_model(path: Path) -> Model:
    """Needs no pretrained weights and no network. The model is on the CPU, in evaluation mode."""
    document = read_document(path)
    card = ModelCard.from_json(document)
    network = build_network(card, None)
    try:
        network.load_state_dict(read_tensors(path), strict=True)
    except RuntimeError as error:
        message = f"The stored weights don't fit the {card.pipeline} network that this worker builds: {error}"
        raise JobError("model_unreadable", message[:2000]) from None
    return Model(card, network.eval(), document["validation"])
