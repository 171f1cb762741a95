import math
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from models.data.manifest import Sample
from models.data.pixels import stretch
from models.data.views import ImageExamples, View, augmented, recoloured, whole
from models.pipeline import Arrays, Tensors
from models.pipelines.ocdnet.answer import find_text
from models.pipelines.ocdnet.targets import target_maps

_AROUND_TEXT = 0.875


@dataclass(frozen=True)
class TurnedView(View):
    """A window that may reach past the image, turned about its centre."""

    degrees: float = 0.0
    size: tuple[int, int] = (0, 0)
    """The input's height and width."""


class OutlinedImages(ImageExamples):
    def random_view(self, sample: Sample, rng: np.random.Generator) -> View:
        data = self.card.spec.data
        if data.augment is None:
            return self.views(sample)[0]
        size, full = data.crop_size or data.image_size, np.array([sample.main.width, sample.main.height])
        sides = full * size[::-1] / data.image_size[::-1]
        width, height = np.ceil(sides * (1 + 2 * data.augment.margin)).astype(int).tolist()
        view = augmented(View((0, 0, width, height)), data.augment, rng)
        sides = np.subtract(view.window[2:], view.window[:2])
        corner = rng.random(2) * (full - sides)
        texts = [region["points"] for region in sample.label["regions"] if not region["ignore"]]
        if texts and rng.random() < _AROUND_TEXT:
            centre = np.mean(texts[rng.integers(len(texts))], 0)
            corner = corner.clip(centre - 0.9 * sides, centre - 0.1 * sides)
            corner = corner.clip(np.minimum(0, full - sides), np.maximum(0, full - sides))
        left, top = np.round(corner).astype(int).tolist()
        window = (left, top, left + int(sides[0]), top + int(sides[1]))
        return TurnedView(window, view.flip, view.colour, data.augment.rotate * rng.uniform(-1, 1), size)

    def inputs(self, sample: Sample, view: View) -> Tensors:
        if not isinstance(view, TurnedView):
            return super().inputs(sample, view)
        # Cut at the image's own resolution, so that it is then resized just as a whole image is.
        matrix = _to_image(view)[:2].ravel().tolist()
        piece = self.dataset.region(sample, whole(sample).window).transform(
            _sides(view), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR
        )
        return {"images": torch.from_numpy(recoloured(stretch(piece, *view.size), view).copy())}

    def target(self, sample: Sample, view: View) -> Tensors:
        size = view.size if isinstance(view, TurnedView) else self.card.spec.data.image_size
        matrix = np.diag(np.divide(size[::-1], _sides(view))) @ np.linalg.inv(_to_image(view))[:2]
        regions = sample.label["regions"]
        outlines = [np.array(region["points"]) @ matrix[:, :2].T + matrix[:, 2] for region in regions]
        maps = target_maps(outlines, [region["ignore"] for region in regions], size, self.card.spec.model.shrink_ratio)
        return {name: torch.from_numpy(values) for name, values in maps.items()}

    def merge(self, sample: Sample, views: list[View], outputs: list[Arrays]) -> Arrays:
        size = (sample.main.width, sample.main.height)
        return find_text(outputs[0]["text_map"][0], size, self.card.spec.model.model_dump())


def _sides(view: View) -> tuple[int, int]:
    left, top, right, bottom = view.window
    return right - left, bottom - top


def _to_image(view: View) -> np.ndarray:
    """The 3x3 matrix that takes a point of the window to the image."""
    angle = math.radians(view.degrees) if isinstance(view, TurnedView) else 0.0
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    if view.flip:
        turn[:, 0] *= -1
    half = np.array(_sides(view)) / 2
    return np.vstack([np.column_stack([turn, view.window[:2] + half - turn @ half]), (0, 0, 1)])
