import zlib
from statistics import median

import numpy as np
import torch

from models.card import ModelCard
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.data.segmentation.masks import IGNORED, class_map, stored_values
from models.data.tiling import TiledImages
from models.data.views import View
from models.pipeline import Arrays, Tensors
from models.pipelines.segformer.answer import nearest, stitched
from models.pipelines.segformer.evaluator import all_classes

_KEPT_BYTES = 32 * 2**20
LEAST_WIDTH = 2
"""In input pixels. The logits have a stride of about 4."""


class MaskedImages(TiledImages):
    def __init__(self, card: ModelCard, dataset: Dataset) -> None:
        super().__init__(card, dataset)
        self._index = {name: index for index, name in enumerate(card.classes)}
        # On cached features the same views return in every epoch, and decoding their masks would outweigh the head.
        self._kept: dict[tuple[str, View], bytes] = {}
        self._room = _KEPT_BYTES if card.spec.model.frozen else 0

    def objects(self, sample: Sample) -> np.ndarray:
        """A point in each cell of a coarse grid that holds another class than the dataset's most common one."""
        shares = self.card.details["training_shares"]
        mask = class_map(stored_values(self.dataset, sample), sample.label, all_classes(self.card, self.dataset))
        ys, xs = np.nonzero((mask != IGNORED) & (mask != self._index[max(shares, key=shares.get)]))
        cell = max(1, min(self.views(sample)[0].window[2:]) // 2)
        _, first = np.unique(ys // cell * sample.main.width + xs // cell, return_index=True)
        return np.stack([xs[first], ys[first]], 1)

    def cautions(self) -> dict[str, str]:
        widths = self.dataset.manifest.details["widths"]
        thinnest = min(
            (name for name in self.card.details["training_shares"] if name in widths), key=widths.get, default=None
        )
        scale = median(min(self.shrinking(sample)) for sample in self.dataset.split("train"))
        if thinnest is None or scale >= 1:
            return {}
        return self.too_small(f"the shapes of '{thinnest}'", widths[thinnest] * scale, LEAST_WIDTH)

    def target(self, sample: Sample, view: View) -> Tensors:
        """`mask`: the class index of each pixel of the input, or IGNORED."""
        if packed := self._kept.get((sample.key, view)):
            mask = np.frombuffer(zlib.decompress(packed), np.int16).reshape(self.card.spec.data.image_size)
            return {"mask": torch.tensor(mask)}
        mask = self._mask(sample, view)
        if self._room > 0:
            self._kept[sample.key, view] = packed = zlib.compress(mask.tobytes(), 1)
            self._room -= len(packed)
        return {"mask": torch.from_numpy(mask)}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        mask = stitched([view.window for view in views], [output["mask"] for output in outputs])
        return {"mask": mask[: sample.main.height, : sample.main.width]}

    def _mask(self, sample: Sample, view: View) -> np.ndarray:
        left, top, right, bottom = view.window
        height, width = self.card.spec.data.image_size
        rows, columns = top + nearest(bottom - top, height), left + nearest(right - left, width)
        if view.flip:
            columns = columns[::-1]
        numbers = stored_values(self.dataset, sample).take(rows, 0, mode="clip").take(columns, 1, mode="clip")
        mask = class_map(numbers, sample.label, self._index)
        mask[(rows < 0) | (rows >= sample.main.height)] = IGNORED
        mask[:, (columns < 0) | (columns >= sample.main.width)] = IGNORED
        return mask
