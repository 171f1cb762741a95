"""model.safetensors, which alone is enough to rebuild a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.errors import JobError
from models.core.task import PipelineInfo
from models.engine.tensor_files import read_document, read_tensors, write_tensors
from models.nets.backbones import Backbone
from models.nets.channels import narrow
from models.nets.weights import WeightSource
from models.pipeline import Network, load_pipeline


@dataclass(frozen=True)
class Model:
    config: ModelConfig
    network: Network
    validation: Json
    """`dataset_sha256` and `metrics`: what the model scored when it was trained, and on which data."""
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """After quantisation-aware fine-tuning, the two ends of each tensor that int8 rounds."""
    lost_in_fine_tuning: float = 0.0
    """How far that fine-tuning lowered the primary metric in float. An int8 export counts it as its own loss."""


def build_network(config: ModelConfig, weights: WeightSource | None) -> Network:
    """The config's network, with the widths that pruning left. Without a source, no pretrained weights are fetched."""
    network = load_pipeline(config.pipeline).network(config, weights)
    narrow(network, config.pruned)
    if isinstance(network.backbone, Backbone) and config.spec.train.frozen_norms and config.spec.model.weights:
        network.backbone.frozen_norms = True
    return network


def save_model(path: Path, model: Model) -> None:
    """Layer shapes are those of the stored tensors, in the file's header."""
    for_int8 = {"ranges": model.ranges, "lost_in_fine_tuning": model.lost_in_fine_tuning}
    document = model.config.to_json() | {"validation": model.validation} | for_int8
    write_tensors(path, model.network.state_dict(), document)


def load_model(path: Path, pipelines: Mapping[str, PipelineInfo]) -> Model:
    """Needs no pretrained weights and no network. The model is on the CPU, in evaluation mode."""
    document = read_document(path)
    config = ModelConfig.from_json(document, pipelines)
    network = build_network(config, None)
    try:
        network.load_state_dict(read_tensors(path), strict=True)
    except RuntimeError as error:
        message = f"The stored weights don't fit the {config.pipeline.name} network that this worker builds: {error}"
        raise JobError("model_unreadable", message[:2000]) from None
    ranges, lost = document.get("ranges", {}), document.get("lost_in_fine_tuning", 0.0)
    return Model(config, network.eval(), document["validation"], ranges, lost)
