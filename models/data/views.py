"""Views of images, and the inputs that they give."""

import math
from collections.abc import Callable
from statistics import median
from typing import Any

import numpy as np
from PIL import Image

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.spec import MOST_VIEWS
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane, View
from models.data.augmentation.pictures import Picture, packed
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays, Dataset
from models.data.manifest import File, Sample
from models.data.pixels import unresized
from models.data.task_dataset import TaskDataset

IMAGES_INPUT = {"images": "RGB from 0 to 255, as [batch, 3, height, width]. The graph normalises it."}
_SCALING = (
    "Before resizing, each value of an image with over 8 bits a channel becomes "
    "round(255 * (value - pixel_range[0]) / (pixel_range[1] - pixel_range[0])), clipped to 0-255. NaN becomes 0."
)


def whole(sample: Sample) -> View:
    return View((0, 0, sample.main.width, sample.main.height))


def picture_size(config: ModelConfig, pane: Pane, file: File | None) -> tuple[int, int]:
    """For a picture of a pane's whole sample. It is never larger than its `file`, since that would add no detail."""
    view, main = pane.view, pane.sample.main
    (height, width), (left, top, right, bottom) = view.size or config.spec.data.image_size, view.window
    height = round(main.height * pane.detail * height / (bottom - top))
    width = round(main.width * pane.detail * width * view.fills / (right - left))
    if file:
        height, width = min(height, file.height), min(width, file.width)
    return max(2, height), max(2, width)


def picture_name(config: ModelConfig, file: File, aliasing: bool) -> str:
    """For a `Picture`: all that a file's decoded pixels depend on."""
    return f"{file.sha256} {config.pixel_range}" + " aliasing" * aliasing


def whole_picture(task_dataset: TaskDataset, pane: Pane, file: File, load: Callable[[], Image.Image]) -> Picture:
    """The picture of one of a sample's image files, which need not have the size of the main one."""
    size, aliasing = picture_size(task_dataset.config, pane, file), task_dataset.aliases(pane.view)
    name = picture_name(task_dataset.config, file, aliasing)
    return Picture(name, whole(pane.sample).window, size, lambda: packed(load(), size, aliasing))


def typical_size(dataset: Dataset) -> tuple[float, float]:
    """The median height and width of the training images."""
    files = [sample.main for sample in dataset.split("train")]
    return median(file.height for file in files), median(file.width for file in files)


def cached_views(data: Any, samples: int) -> int:
    """Unless the spec says. The fewer the samples, the more augmenting helps and the less it costs."""
    return data.cached_views or (min(max(1, data.view_budget // samples), MOST_VIEWS) if data.augment else 1)


def with_aspect(native: tuple[float, float], side: float) -> tuple[float, float]:
    """The height and width with the aspect ratio of `native`, up to 16, and the area of a square of this side."""
    skew = math.sqrt(min(max(native[1] / native[0], 1 / 16), 16))
    return side / skew, side * skew


def image_preprocess(config: ModelConfig) -> Json:
    height, width = config.spec.data.image_size
    return {
        "height": height,
        "width": width,
        "resize": config.spec.data.resize,
        "interpolation": "bilinear",
        "antialias": True,
        "channels": "RGB",
        "range": [0, 255],
        "exif_orientation": True,
    } | ({"pixel_range": list(config.pixel_range), "scaling": _SCALING} if config.pixel_range else {})


class ImageDataset(TaskDataset):
    """For pipelines whose one input is `images`. A task adds its `label`."""

    def views(self, sample: Sample) -> list[Any]:
        return [whole(sample)]

    def inputs(self, sample: Sample, view: View) -> Arrays:
        region = self.dataset.region(sample, (whole(sample) if self.stretch is unresized else view).window)
        return {"images": np.ascontiguousarray(self.stretch(region, *self.config.spec.data.image_size))}

    def input_key(self, sample: Sample, view: View) -> str:
        return f"{sample.main.sha256} {view} {image_preprocess(self.config)}"

    def source(self, pane: Pane) -> Parts:
        sample = pane.sample
        return {"images": [whole_picture(self, pane, sample.main, lambda: self.dataset.picture(sample))]}

    def augmented(self, batch: Warp) -> Tensors:
        return {"images": batch.mixed(batch.restyled(batch.images("images")))}
