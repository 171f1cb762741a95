import numpy as np

from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.pictures import Picture
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.views import ImageDataset, picture_size, whole
from models.tasks.text_detection.ocdnet.targets import target_maps
from models.tasks.text_detection.postprocess import find_text

_AROUND_TEXT = 0.875
# The four target maps are packed into one int32 image: a bit for each flag, and the higher bits for the threshold.
_CORE, _NEAR, _UNCOUNTED, _THRESHOLD_STEP = 1, 2, 4, 8
_THRESHOLD_LEVELS = 2**20


class TextRegionDataset(ImageDataset):
    def pick(self, sample: Sample, rng: np.random.Generator) -> View:
        """A crop of `crop_size` from the image at the scale of `image_size`. Most crops are placed around a text."""
        data = self.config.spec.data
        if data.augment is None:
            return whole(sample)
        size, full = data.crop_size or data.image_size, np.array([sample.main.width, sample.main.height])
        sides = np.ceil(full * size[::-1] / data.image_size[::-1])
        corner, anchor = rng.random(2) * (full - sides), None
        texts = [region["points"] for region in sample.label["regions"] if not region["ignore"]]
        if texts and rng.random() < _AROUND_TEXT:
            centre = np.mean(texts[rng.integers(len(texts))], 0)
            corner = corner.clip(centre - 0.9 * sides, centre - 0.1 * sides).clip(0, full - sides)
            anchor = float(centre[0]), float(centre[1])
        left, top = np.round(corner).astype(int).tolist()
        return View((left, top, left + int(sides[0]), top + int(sides[1])), size, anchor=anchor)

    def label(self, pane: Pane) -> Parts:
        sample, size = pane.sample, picture_size(self.config, pane, None)
        name = f"text maps {self.dataset.sha256} {self.config.spec.model.shrink_ratio} {sample.key}"
        return {"maps": [Picture(name, whole(sample).window, size, lambda: self._maps(sample, size))]}

    def targets(self, batch: Warp) -> Tensors:
        maps = batch.masks("maps", outside=0)
        flags = {"core": (maps & _CORE).bool(), "near": (maps & _NEAR).bool(), "counted": (maps & _UNCOUNTED) == 0}
        return batch.labels | flags | {"threshold": maps * (1 / (_THRESHOLD_STEP * _THRESHOLD_LEVELS))}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        size = (sample.main.width, sample.main.height)
        return find_text(outputs[0]["text_map"][0], size, self.config.spec.model.model_dump())

    def _maps(self, sample: Sample, size: tuple[int, int]) -> np.ndarray:
        regions, scale = sample.label["regions"], np.divide(size[::-1], (sample.main.width, sample.main.height))
        outlines = [np.array(region["points"]) * scale for region in regions]
        maps = target_maps(
            outlines, [region["ignore"] for region in regions], size, self.config.spec.model.shrink_ratio
        )
        levels = (maps["threshold"] * _THRESHOLD_LEVELS).astype(np.int32) * _THRESHOLD_STEP
        return (levels + _CORE * maps["core"] + _NEAR * maps["near"] + _UNCOUNTED * ~maps["counted"]).astype(np.int32)
