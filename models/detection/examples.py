import math
from collections import defaultdict
from functools import cached_property

import numpy as np
import torch

from models.data.manifest import Sample
from models.data.tiling import TiledImages
from models.data.views import View
from models.detection.answer import merged
from models.detection.boxes import Truth, areas
from models.pipeline import Arrays, Tensors

MIN_VISIBLE = 0.3
LEAST_SIDE = 6
"""In input pixels. The finest cells have about 8."""


class BoxedImages(TiledImages):
    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.card.classes)}

    def objects(self, sample: Sample) -> np.ndarray:
        boxes = Truth.of(sample).boxes
        return (boxes[:, :2] + boxes[:, 2:]) / 2

    def cautions(self) -> dict[str, str]:
        sides: dict[str, list[float]] = defaultdict(list)
        for sample in self.dataset.split("train"):
            truth, scale = Truth.of(sample), math.prod(self.shrinking(sample))
            for name, area in zip(truth.classes, areas(truth.boxes), strict=True):
                # What was small from the start is not the resize's doing.
                sides[name].append(math.sqrt(area * scale) if scale < 1 else math.inf)
        small = {name: sorted(values)[len(values) // 4] for name, values in sides.items()}
        name = min(small, key=small.__getitem__)
        return self.too_small(f"the smaller objects of '{name}'", small[name], LEAST_SIDE)

    def target(self, sample: Sample, view: View) -> Tensors:
        """`boxes` [n,4] in 0-1 of the view, their `labels`, and `ignore` [m,4]: regions that are not background.

        An object of which a crop leaves only a sliver becomes such a region.
        """
        truth = Truth.of(sample)
        placed = _placed(truth.boxes, view)
        boxes = placed.clip(0, 1)
        kept = (areas(boxes) > 0) & (areas(boxes) >= MIN_VISIBLE * areas(placed).clip(max=1))
        ignore = np.concatenate([boxes[~kept], _placed(truth.ignore, view).clip(0, 1)])
        labels = np.array([self._index[name] for name in truth.classes], dtype=np.int64)
        return {
            "boxes": torch.from_numpy(boxes[kept]).float(),
            "labels": torch.from_numpy(labels[kept]),
            "ignore": torch.from_numpy(ignore[areas(ignore) > 0]).float(),
        }

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        size = sample.main.width, sample.main.height
        return merged([view.window for view in views], outputs, size, self.card.spec.model.max_detections)


def _placed(boxes: np.ndarray, view: View) -> np.ndarray:
    left, top, right, bottom = view.window
    boxes = (boxes - [left, top] * 2) / ([right - left, bottom - top] * 2)
    return boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0] if view.flip else boxes
