from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from PIL import Image, ImageFilter

from models.data.manifest import Sample
from models.data.views import ImageExamples, View, image_preprocess, recoloured
from models.pipeline import Tensors
from models.pipelines.ocrnet.answer import fitted


@dataclass(frozen=True)
class WornView(View):
    """A view as another printer and camera might have given it."""

    corners: tuple[float, ...] = ()
    """How far x and y of the top left, bottom left, bottom right and top right move, as shares of width and height."""
    blur: float = 0.0
    gamma: float = 1.0
    noise: float = 0.0
    seed: int = 0


class LabelledWords(ImageExamples):
    @cached_property
    def _index(self) -> dict[str, int]:
        return {character: index for index, character in enumerate(self.card.classes)}

    def random_view(self, sample: Sample, rng: np.random.Generator) -> View:
        view, augment = super().random_view(sample, rng), self.card.spec.data.augment
        if augment is None:
            return view
        left, top, right, bottom = rng.uniform(0, augment.margin / 2, 4)
        corners = np.array([(-left, -top), (-left, bottom), (right, bottom), (right, -top)])
        corners += augment.warp * rng.uniform(-1, 1, (4, 2)) * (min(1, sample.main.height / sample.main.width), 1)
        return WornView(
            **vars(view),
            corners=tuple(corners.ravel().tolist()),
            blur=augment.blur * max(0, rng.uniform(-1, 1)),
            gamma=augment.ink ** rng.uniform(-1, 1),
            noise=augment.noise * rng.random(),
            seed=int(rng.integers(2**32)),
        )

    def inputs(self, sample: Sample, view: View) -> Tensors:
        image, preprocess = self.cut(sample, view), image_preprocess(self.card)
        if isinstance(view, WornView):
            pixels = _worn(fitted(_warped(image, view), preprocess), view)
        else:
            pixels = fitted(image, preprocess, self.stretch)
        return {"images": torch.from_numpy(recoloured(pixels, view).copy())}

    def target(self, sample: Sample, view: View) -> Tensors:
        return {"text": torch.tensor([self._index[character] for character in sample.label["text"]])}


def _warped(image: Image.Image, view: WornView) -> Image.Image:
    quad = (np.reshape(view.corners, (4, 2)) + np.array([(0, 0), (0, 1), (1, 1), (1, 0)])) * image.size
    pixels = np.asarray(image)
    rim = np.concatenate([pixels[0], pixels[-1]])
    paper = tuple(np.sort(rim, axis=0)[len(rim) // 2].tolist())
    corners = quad.ravel().tolist()
    return image.transform(image.size, Image.Transform.QUAD, corners, Image.Resampling.BILINEAR, fillcolor=paper)


def _worn(pixels: np.ndarray, view: WornView) -> np.ndarray:
    if view.blur:
        blur = ImageFilter.GaussianBlur(view.blur * pixels.shape[1])
        pixels = np.asarray(Image.fromarray(pixels.transpose(1, 2, 0)).filter(blur)).transpose(2, 0, 1)
    levels = (255 * np.linspace(0, 1, 256, dtype=np.float32) ** view.gamma).take(pixels)
    # Noise follows the image's own contrast, or it would drown faded print.
    grain = np.random.default_rng(view.seed).standard_normal(pixels.shape[1:], np.float32)
    return np.rint(levels + grain * (view.noise * np.ptp(levels))).clip(0, 255).astype(np.uint8)
