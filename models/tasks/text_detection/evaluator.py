"""The ICDAR 2015 protocol: one-to-one matches at an IoU above a half, with counts summed over all images."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import shapely

from models.core.contract import Metrics
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.evaluation.metrics import greedy_matches, ratio
from models.pipeline import Evaluator, Scores
from models.tasks.text_detection.formats import TEXT
from models.tasks.text_detection.postprocess import detections

_HALF = 0.5


@dataclass
class Hmean(Evaluator):
    _counts: Counter[str] = field(default_factory=lambda: Counter(matched=0, detected=0, labelled=0))

    def update(self, sample: Sample, prediction: Arrays) -> float:
        regions = sample.label["regions"]
        texts = _shapes(region["points"] for region in regions if not region["ignore"])
        ignored = _shapes(region["points"] for region in regions if region["ignore"])
        found = _shapes(each["polygon"] for each in detections(prediction, self.config.spec.model.score_threshold))
        found = found[~(_overlaps(ignored, found) > _HALF * shapely.area(found)).any(0)]
        overlaps = _overlaps(texts, found)
        close = overlaps > _HALF * (shapely.area(texts)[:, None] + shapely.area(found) - overlaps)
        matched = int((greedy_matches(close, 1) >= 0).sum())
        self._counts.update(matched=matched, detected=len(found), labelled=len(texts))
        return float(len(found) + len(texts) - 2 * matched)

    def compute(self) -> Scores:
        matched, detected, labelled = (self._counts[name] for name in ("matched", "detected", "labelled"))
        metrics: Metrics = {
            "hmean": 2 * matched / (detected + labelled) if labelled else None,
            "precision": ratio(matched, detected),
            "recall": ratio(matched, labelled),
        }
        details = {"per_class": {TEXT: metrics | {"support": labelled}}, "counts": dict(self._counts)}
        return Scores(metrics, details, {TEXT: self.config.spec.model.score_threshold})


def _shapes(outlines: Iterable[list[list[float]]]) -> np.ndarray:
    # Rounding, and clipping to the image, can make an outline touch itself.
    return shapely.make_valid(np.array([shapely.Polygon(outline) for outline in outlines], object), method="structure")


def _overlaps(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The area that each pair shares."""
    areas = np.zeros((len(rows), len(columns)))
    row, column = shapely.STRtree(columns).query(rows)
    areas[row, column] = shapely.area(shapely.intersection(rows[row], columns[column]))
    return areas
