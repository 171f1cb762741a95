"""A sample is an image, and each of its boxes is a view."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, Recipe, View
from models.data.augmentation.pictures import Picture, packed
from models.data.augmentation.warp import Warp, moved
from models.data.dataset import Arrays
from models.data.manifest import File, Sample
from models.data.views import ImageDataset, image_preprocess, picture_name
from models.tasks.detection.mal.postprocess import Window, in_window, pasted, window_around


@dataclass(frozen=True)
class Crop(View):
    box: tuple[float, ...] = ()
    widest: Window | None = None
    """For a crop with random margins, the window that holds all such crops of its box."""


def objects_of(sample: Sample) -> list[Json]:
    return sample.label["objects"] if sample.label else []


def single_boxes(sample: Sample) -> list[list[float]]:
    """The boxes to train on. The loss assumes that an object touches every row of its box, which a crowd may not."""
    return [item["box"] for item in objects_of(sample) if not item.get("crowd")]


def preprocess(config: ModelConfig) -> Json:
    return image_preprocess(config) | {
        "margin": config.spec.data.margin,
        "mask_threshold": config.spec.model.mask_threshold,
    }


def masks_of(config: ModelConfig, sample: Sample, prediction: Arrays) -> Iterator[tuple[Json, np.ndarray]]:
    """Each object with its predicted mask. One at a time, since each is as large as the image."""
    size, settings = (sample.main.width, sample.main.height), preprocess(config)
    for item, probs in zip(objects_of(sample), prediction["masks"], strict=True):
        yield item, pasted(probs, item["box"], size, settings)


class BoxCropDataset(ImageDataset):
    def views(self, sample: Sample) -> list[View]:
        # The scorer and the exporter expect a view of every sample.
        boxes = [item["box"] for item in objects_of(sample)] or [[0, 0, sample.main.width, sample.main.height]]
        return [_crop(sample, box, [self.config.spec.data.margin] * 4) for box in boxes]

    @cached_property
    def recipe(self) -> Recipe:
        """Margins here are relative to a box and not to the image, so `pick` draws them instead."""
        return replace(Recipe.of(self.config.spec.data.augment), margin=0.0)

    def pick(self, sample: Sample, rng: np.random.Generator) -> View:
        boxes = single_boxes(sample)
        return self._around(sample, boxes[rng.integers(len(boxes))], rng) if boxes else self.views(sample)[0]

    def coverage(self, sample: Sample) -> Iterable[View]:
        rng = np.random.default_rng(0)
        return [self._around(sample, box, rng) for box in single_boxes(sample)] or self.views(sample)[:1]

    def epoch_order(self, samples: list[Sample], batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """Images are drawn by their number of boxes, so that every box is equally likely."""
        counts = np.array([len(single_boxes(sample)) for sample in samples])
        return rng.choice(len(samples), len(samples), p=counts / counts.sum())

    def inputs(self, sample: Sample, view: View) -> Arrays:
        assert isinstance(view, Crop)
        return super().inputs(sample, view) | {"boxes": in_window(view.box, view.window)}

    def source(self, pane: Pane) -> Parts:
        return {"images": [self._picture(pane)], "boxes": np.array(pane.view.box, np.float32)}

    def augmented(self, batch: Warp) -> Tensors:
        corners = moved(batch.sources["boxes"].unflatten(1, (2, 2)), batch.matrices[:, None])
        return super().augmented(batch) | {"boxes": corners.sort(1).values.flatten(1)}

    def label(self, pane: Pane) -> Parts:
        """Training never sees a mask. `plain` is the crop without colour jitter, for the teacher and the CRF."""
        weight = np.array(list(pane.view.box) in single_boxes(pane.sample), np.float32)
        return (
            {"weight": weight} if self.config.spec.model.frozen else {"weight": weight, "plain": [self._picture(pane)]}
        )

    def targets(self, batch: Warp) -> Tensors:
        return batch.labels if self.config.spec.model.frozen else batch.labels | {"plain": batch.images("plain")}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        return {"masks": np.stack([output["masks"] for output in outputs])[: len(objects_of(sample))]}

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, File], list[str]]:
        files, arguments = super().demonstrate(sample, folder)
        for view in self.views(sample):
            assert isinstance(view, Crop)
            arguments += ["--box", *map(str, view.box)]
        return files, arguments

    def _around(self, sample: Sample, box: Sequence[float], rng: np.random.Generator) -> Crop:
        if (augment := self.config.spec.data.augment) is None:
            return _crop(sample, box, [self.config.spec.data.margin] * 4)
        crop = _crop(sample, box, rng.uniform(0, augment.margin, 4).tolist())
        return replace(crop, widest=_crop(sample, box, [augment.margin] * 4).window)

    def _picture(self, pane: Pane) -> Picture:
        """Each box is cropped and resized by itself: a small one needs full resolution, and a large one doesn't."""
        sample, view = pane.sample, pane.view
        left, top, right, bottom = window = view.widest or view.window
        height, width = (side * (2 if view.widest else 1) for side in self.config.spec.data.image_size)
        size = max(2, min(height, bottom - top)), max(2, min(width, right - left))
        aliasing = self.aliases(View(window))
        return Picture(
            f"{picture_name(self.config, sample.main, aliasing)} part",
            window,
            size,
            lambda: packed(self.dataset.region(sample, window), size, aliasing),
        )


def _crop(sample: Sample, box: Sequence[float], margins: Sequence[float]) -> Crop:
    return Crop(window_around(box, margins, (sample.main.width, sample.main.height)), box=tuple(box))
