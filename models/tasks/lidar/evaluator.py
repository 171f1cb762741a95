"""Average precision of rotated boxes, in bird's-eye view and in 3D."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.evaluation.metrics import greedy_matches, mean_of_defined
from models.pipeline import Evaluator, Scores
from models.tasks.lidar.boxes import overlaps

LEAST_IOU = 0.5
RECALLS = np.arange(1, 41) / 40
_METRICS = ("ap_bev", "ap_3d")


def average_precision(found: np.ndarray, objects: int) -> float:
    """The mean, over 40 recalls, of the best precision at that recall or more."""
    right = found.cumsum()
    precision = np.maximum.accumulate((right / np.arange(1, len(found) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(right / objects, RECALLS - 1e-9)].mean())


@dataclass
class RotatedAveragePrecision(Evaluator):
    _objects: Counter[str] = field(default_factory=Counter)
    _rows: dict[str, list[np.ndarray]] = field(default_factory=lambda: defaultdict(list))
    """By class, a row for each detection: its score, and whether it is a true positive in BEV and in 3D."""
    class_means = _METRICS

    def update(self, sample: Sample, prediction: Arrays) -> float:
        objects = sample.label["objects"]
        self._objects.update(item["class"] for item in objects)
        badness = float(len(objects))
        for label in np.unique(prediction["labels"]):
            name, mine = self.config.classes[label], prediction["labels"] == label
            truth = np.array([item["box"] for item in objects if item["class"] == name])
            scores, ious = prediction["scores"][mine], overlaps(prediction["boxes"][mine], truth)
            hit_bev, hit_3d = (greedy_matches(each, LEAST_IOU) >= 0 for each in ious)
            self._rows[name].append(np.stack([scores, hit_bev, hit_3d], 1))
            badness += float(scores[~hit_bev].sum() - scores[hit_bev].sum())
        return badness

    def compute(self) -> Scores:
        per_class, thresholds = {}, {}
        for name in dict.fromkeys([*self.config.classes, *sorted(self._objects)]):
            rows, count = np.concatenate([np.zeros((0, 3)), *self._rows[name]]), self._objects[name]
            scores, *found = rows[np.argsort(-rows[:, 0], kind="stable")].T
            values = [average_precision(each, count) if count else None for each in found]
            per_class[name] = dict(zip(_METRICS, values, strict=True)) | {"support": count}
            if found[0].any():
                last = int((found[0].cumsum() / (np.arange(1, len(scores) + 1) + count)).argmax())  # The best F1.
                thresholds[name] = float(scores[last] + np.append(scores, 0)[last + 1]) / 2
        metrics = {key: mean_of_defined(values[key] for values in per_class.values()) for key in _METRICS}
        return Scores(metrics, {"per_class": per_class}, thresholds)
