import math
from collections import defaultdict
from functools import cached_property

import numpy as np
import torch

from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.tiling import TiledImageDataset
from models.tasks.detection.boxes import Truth, areas
from models.tasks.detection.postprocess import merged

MIN_VISIBLE = 0.3
_IGNORED = -1
LEAST_SIDE = 6
"""In input pixels. The finest cells have about 8."""


class DetectionDataset(TiledImageDataset):
    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.config.classes)}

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

    def label(self, pane: Pane) -> Parts:
        boxes, labels = self._table(pane.sample)
        reach = pane.reach
        near = ((boxes[:, :2] < reach[2:]) & (boxes[:, 2:] > reach[:2])).all(1)
        return {"boxes": boxes[near], "labels": labels[near]}

    def targets(self, batch: Warp) -> Tensors:
        """`boxes` [N,M,4] in 0-1 of the input, their `labels`, and whether each is `valid`.

        Where `ignored`, the rows of `ignore` are regions that are not background. An object of which a crop leaves only
        a sliver becomes such a region.
        """
        given = batch.labels
        placed, frames = batch.boxes(given["boxes"])
        boxes = placed.clamp(frames[..., :2].repeat(1, 1, 2), frames[..., 2:].repeat(1, 1, 2))
        shown, full, most = ((each[..., 2:] - each[..., :2]).prod(2) for each in (boxes, placed, frames))
        seen = given["valid"] & (shown > 0)
        valid = seen & (given["labels"] != _IGNORED) & (shown >= MIN_VISIBLE * torch.minimum(full, most))
        objects = {"boxes": boxes, "labels": given["labels"].clamp(min=0), "valid": valid}
        return objects | {"ignore": boxes, "ignored": seen & ~valid, "labelled": given["labelled"]}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        size = sample.main.width, sample.main.height
        return merged([view.window for view in views], outputs, size, self.config.spec.model.max_detections)

    def _table(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        """A sample's objects and then its ignored regions."""
        if sample.label is None:
            return np.empty((0, 4), np.float32), np.empty(0, np.int64)
        truth = Truth.of(sample)
        labels = [self._index[name] for name in truth.classes] + [_IGNORED] * len(truth.ignore)
        return np.concatenate([truth.boxes, truth.ignore], dtype=np.float32), np.array(labels, np.int64)
