"""The references that a model matches a dataset's images against."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.tasks.retrieval.postprocess import packed
from models.tasks.retrieval.queries import reference_split

_MOST_KEPT_VALUES = 2**24
"""A safetensors header holds 100 MB, and this many embedding values take 45 MB of it."""
_NO_CAMERA = -1


@dataclass(frozen=True)
class Gallery:
    source: str
    """A split of the dataset, or "model" for the references that the model keeps."""
    files: list[str]
    classes: list[str]
    samples: list[Sample]
    """Empty if the references are those stored in the model."""

    @classmethod
    def of(cls, config: ModelConfig, dataset: Dataset) -> "Gallery":
        kept = config.details["references"]
        source = reference_split(dataset.manifest.samples, kept["classes"])
        if source is None:
            return cls("model", kept["files"], kept["classes"], [])
        samples = dataset.split(source)
        return cls(source, [sample.key for sample in samples], [sample.label["class"] for sample in samples], samples)

    def place_of(self, sample: Sample) -> int | None:
        """The sample's own index in the gallery, if it is one of the references."""
        return self._places.get(sample.key)

    def judge(self, sample: Sample, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distances as they are scored, and which references are true matches.

        Finding an identity again in the camera that took the query is too easy, so those images are left out.
        """
        same = self._classes == sample.label["class"]
        if self.samples and (camera := sample.label.get("camera")) is not None:
            distances = np.where(same & (self._cameras == camera), np.inf, distances)
        return distances, same & np.isfinite(distances)

    def kept(self, embeddings: np.ndarray, most: int) -> Json:
        """Up to `most` references, to store in a model's config. The largest classes are the first to lose some."""
        counters: dict[str, count[int]] = defaultdict(count)
        turns = [next(counters[name]) for name in self.classes]
        chosen = np.sort(np.argsort(turns, kind="stable")[: min(most, _MOST_KEPT_VALUES // embeddings.shape[1])])
        return {
            "files": [self.files[index] for index in chosen],
            "classes": [self.classes[index] for index in chosen],
            "embeddings": packed(embeddings[chosen]),
        }

    @cached_property
    def _places(self) -> dict[str, int]:
        return {sample.key: index for index, sample in enumerate(self.samples)}

    @cached_property
    def _classes(self) -> np.ndarray:
        return np.array(self.classes, dtype=str)

    @cached_property
    def _cameras(self) -> np.ndarray:
        return np.array([sample.label.get("camera", _NO_CAMERA) for sample in self.samples])
