"""How a task shows its predictions to people. It does not import torch."""

from abc import ABC, abstractmethod

from PIL import Image

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Arrays, Dataset
from models.data.manifest import Sample


class Visualizer(ABC):
    """Shows merged predictions to people."""

    def __init__(self, config: ModelConfig, dataset: Dataset) -> None:
        self.config = config
        self.dataset = dataset

    @abstractmethod
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        """The sample's line of predictions.jsonl, apart from its `file` and `split`."""

    @abstractmethod
    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        """The prediction as an RGB picture; `with_label` also shows the truth."""

    def attachments(self, sample: Sample, prediction: Arrays) -> dict[str, bytes]:
        """PNG files too large for a JSON line, by archive: {"masks": ...} goes into masks.zip as <key>.png."""
        return {}

    def documents(self) -> dict[str, Json]:
        """JSON artifacts that cover all the samples that were described, by file name."""
        return {}
