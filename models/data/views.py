"""Views of images: crops, mirrors and colour changes, and the inputs that they give."""

import math
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance

from models.card import ModelCard
from models.contract import Json
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.pipeline import Examples, Tensors
from models.spec import MOST_VIEWS, AugmentSpec

IMAGES_INPUT = {"images": "RGB from 0 to 255, as [batch, 3, height, width]. The graph normalises it."}


@dataclass(frozen=True)
class View:
    window: tuple[int, int, int, int]
    """Left, top, right and bottom, in the upright image's pixels."""
    flip: bool = False
    colour: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Factors for brightness, contrast and saturation."""


def whole(sample: Sample) -> View:
    return View((0, 0, sample.main.width, sample.main.height))


def augmented(view: View, augment: AugmentSpec | None, rng: np.random.Generator) -> View:
    """A random part of `view`, perhaps mirrored and recoloured."""
    if augment is None:
        return view
    left, top, right, bottom = view.window
    side = math.sqrt(rng.uniform(augment.min_area, 1))
    skew = math.sqrt(augment.stretch ** rng.uniform(-1, 1))
    width = max(1, round((right - left) * min(1, side * skew)))
    height = max(1, round((bottom - top) * min(1, side / skew)))
    x, y = int(rng.integers(left, right - width + 1)), int(rng.integers(top, bottom - height + 1))
    brightness, contrast, saturation = (1 + augment.colour * rng.uniform(-1, 1, 3)).tolist()
    return View((x, y, x + width, y + height), bool(rng.random() < augment.flip), (brightness, contrast, saturation))


def cut(image: Image.Image, view: View) -> Image.Image:
    """The geometry of a view, which a mask shares with its image."""
    if view.window != (0, 0, *image.size):
        image = image.crop(view.window)
    return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if view.flip else image


def recoloured(pixels: np.ndarray, view: View) -> np.ndarray:
    """The colours of a view, for uint8 [3, height, width]."""
    if view.colour == (1, 1, 1):
        return pixels
    image = Image.fromarray(pixels.transpose(1, 2, 0))
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    for enhancer, factor in zip(enhancers, view.colour, strict=True):
        image = enhancer(image).enhance(factor)
    return np.asarray(image).transpose(2, 0, 1)


def recoloured_batch(images: torch.Tensor, colours: torch.Tensor) -> torch.Tensor:
    """What `recoloured` does, but for its rounding, to [N,3,H,W] with each image's own factors [N,3]."""

    def grey(images: torch.Tensor) -> torch.Tensor:
        return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]

    brightness, contrast, saturation = colours.T[:, :, None, None, None]
    images = (images * brightness).clamp_(0, 255)
    images = torch.lerp(grey(images).mean((2, 3), keepdim=True), images, contrast).clamp_(0, 255)
    return torch.lerp(grey(images), images, saturation).clamp_(0, 255).contiguous(memory_format=torch.channels_last)


def typical_size(dataset: Dataset) -> tuple[float, float]:
    """The median height and width of the training images."""
    files = [sample.main for sample in dataset.split("train")]
    return median(file.height for file in files), median(file.width for file in files)


def cached_views(data: Any, samples: int) -> int:
    """Unless the spec says. The fewer the samples, the more augmenting helps and the less it costs."""
    return data.cached_views or (min(max(1, data.view_budget // samples), MOST_VIEWS) if data.augment else 1)


def with_image_size(card: ModelCard, size: tuple[int, int]) -> ModelCard:
    data = card.spec.data.model_copy(update={"image_size": size})
    return replace(card, spec=card.spec.model_copy(update={"data": data}))


def image_preprocess(card: ModelCard) -> Json:
    height, width = card.spec.data.image_size
    return {
        "height": height,
        "width": width,
        "resize": card.spec.data.resize,
        "interpolation": "bilinear",
        "antialias": True,
        "channels": "RGB",
        "range": [0, 255],
        "exif_orientation": True,
    }


class ImageExamples(Examples):
    """For pipelines whose one input is `images`. A task adds its `target`."""

    def views(self, sample: Sample) -> list[View]:
        return [whole(sample)]

    def random_view(self, sample: Sample, rng: np.random.Generator) -> View:
        return augmented(whole(sample), self.card.spec.data.augment, rng)

    def inputs(self, sample: Sample, view: View) -> Tensors:
        pixels = self.stretch(self.cut(sample, view), *self.card.spec.data.image_size)
        return {"images": torch.from_numpy(recoloured(pixels, view).copy())}

    def input_key(self, sample: Sample, view: View) -> str:
        return f"{sample.main.sha256} {view} {image_preprocess(self.card)}"

    def cut(self, sample: Sample, view: View) -> Image.Image:
        image = self.dataset.region(sample, view.window)
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if view.flip else image


class PlainImages(ImageExamples):
    """For views that end with their mirror and their colours, which training then does to a whole batch at once."""

    def deferred(self, view: View) -> tuple[View, Tensors]:
        settings = {"flips": torch.tensor(view.flip), "colours": torch.tensor(view.colour, dtype=torch.float32)}
        return View(view.window), settings

    def augment(self, batch: Tensors) -> Tensors:
        images, augment = batch["images"], self.card.spec.data.augment
        if augment and augment.flip:
            images = torch.where(batch["flips"][:, None, None, None], images.flip(3), images)
        if augment and augment.colour:
            images = recoloured_batch(images, batch["colours"])
        return {"images": images}
