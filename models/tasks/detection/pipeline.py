from collections.abc import Callable

from models.core.config import ModelConfig
from models.nets.weights import WeightSource
from models.pipeline import Network, Pipeline
from models.tasks.detection.dataset import DetectionDataset
from models.tasks.detection.distiller import BoxDistiller
from models.tasks.detection.evaluator import AveragePrecision
from models.tasks.detection.resolve import resolve
from models.tasks.detection.signature import signature
from models.tasks.detection.visualizer import BoxVisualizer


def detector(network: Callable[[ModelConfig, WeightSource | None], Network]) -> Pipeline:
    """The pipeline of a network that learns from `DetectionDataset.target` and decodes to `signature.OUTPUTS`."""
    return Pipeline(resolve, network, DetectionDataset, AveragePrecision, BoxVisualizer, signature, BoxDistiller)
