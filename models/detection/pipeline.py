from collections.abc import Callable

from models.card import ModelCard
from models.detection.evaluator import AveragePrecision
from models.detection.examples import BoxedImages
from models.detection.presenter import DrawnBoxes
from models.detection.resolve import resolve
from models.detection.signature import signature
from models.detection.teaching import TaughtBoxes
from models.nets.weights import WeightSource
from models.pipeline import Network, Pipeline


def detector(network: Callable[[ModelCard, WeightSource | None], Network]) -> Pipeline:
    """The pipeline of a network that learns from `BoxedImages.target` and decodes to `signature.OUTPUTS`."""
    return Pipeline(resolve, network, BoxedImages, AveragePrecision, DrawnBoxes, signature, TaughtBoxes)
