from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.evaluation.metrics import mean_of_defined, ratio
from models.pipeline import Evaluator, Scores
from models.tasks.segmentation.masks import IGNORED, class_map, stored_values

MAX_CLASSES_IN_MATRIX = 256


@dataclass
class MeanIoU(Evaluator):
    """Pixels are counted over the whole split, at each image's own size. Classes match by name."""

    _confusion: np.ndarray = field(init=False)
    class_means = ("miou",)

    def __post_init__(self) -> None:
        self._index = self.dataset.all_classes(self.config.classes)
        self._confusion = np.zeros((len(self._index),) * 2, np.int64)

    def update(self, sample: Sample, prediction: Arrays) -> float:
        truth, count = class_map(stored_values(self.dataset, sample), sample.label, self._index), len(self._index)
        pairs = (truth.astype(np.int32) * count + prediction["mask"])[truth != IGNORED]
        confusion = np.bincount(pairs, minlength=count**2).reshape(count, count)
        self._confusion += confusion
        # The image's 1 - IoU, with classes weighted by the root of their area so that no tiny or huge one dominates.
        right, union = confusion.diagonal(), _unions(confusion)
        weights = np.sqrt(union)
        return float((weights * (union - right) / union.clip(min=1)).sum() / max(weights.sum(), 1))

    def compute(self) -> Scores:
        return self._scores(self._confusion)

    def comparable(self, classes: Collection[str] | None) -> Scores:
        """Leave out pixels labelled with other classes, and classes that were only predicted and never labelled."""
        known = np.array([classes is None or name in classes for name in self._index])
        scores = self._scores(self._confusion * known[:, None])
        per_class = {name: own for name, own in scores.details["per_class"].items() if own["pixels"]}
        return Scores({}, {"per_class": per_class})

    def _scores(self, confusion: np.ndarray) -> Scores:
        right, labelled, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
        union = _unions(confusion)
        per_class: Json = {
            name: {
                "iou": ratio(right[index], union[index]),
                "precision": ratio(right[index], predicted[index]),
                "recall": ratio(right[index], labelled[index]),
                "pixels": int(labelled[index]),
            }
            for name, index in self._index.items()
        }
        details = {
            "pixel_accuracy": ratio(right.sum(), labelled.sum()),
            "per_class": per_class,
            "confusion_matrix": confusion.tolist() if len(confusion) <= MAX_CLASSES_IN_MATRIX else None,
        }
        return Scores({"miou": mean_of_defined(scores["iou"] for scores in per_class.values())}, details)


def _unions(confusion: np.ndarray) -> np.ndarray:
    return confusion.sum(0) + confusion.sum(1) - confusion.diagonal()
