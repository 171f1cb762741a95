"""Views of images that may be padded, or cut into tiles."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.spec import Tile
from models.data.augmentation.draws import View
from models.data.manifest import Sample
from models.data.views import ImageDataset, image_preprocess
from models.data.windows import windows

_AROUND_AN_OBJECT = 0.75
_MOST_VISITS = 8


def tiling(data: Any) -> Json:
    """A data spec's `tile` as [height, width] or None, and its `overlap`."""
    if isinstance(data.tile, Tile):
        return {"tile": data.tile.size, "overlap": data.tile.overlap}
    return {"tile": data.tile, "overlap": getattr(data, "overlap", 0)}


def tiled_preprocess(config: ModelConfig) -> Json:
    return image_preprocess(config) | tiling(config.spec.data)


def seen_size(native: tuple[float, float], tile: tuple[int, int] | None) -> tuple[float, float]:
    """The height and width of what one pass sees of an image."""
    return (min(native[0], tile[0]), min(native[1], tile[1])) if tile else native


class TiledImageDataset(ImageDataset):
    """Where the spec asks for tiles, three quarters of what is trained on holds an object."""

    @abstractmethod
    def objects(self, sample: Sample) -> np.ndarray:
        """x and y of points that lie on a labelled sample's objects, as [points, 2]."""

    def views(self, sample: Sample) -> list[View]:
        return [View(window) for window in windows(sample.main.width, sample.main.height, self._preprocess)]

    def favoured(self, sample: Sample) -> list[View]:
        views = self.views(sample)
        if len(views) == 1 or not isinstance(self.config.spec.data.tile, Tile):
            return views
        corners, points = np.array([view.window for view in views])[:, None], self._points(sample)
        full = np.any(np.all((points >= corners[..., :2]) & (points < corners[..., 2:]), 2), 1)
        empty = np.random.default_rng(int(sample.main.sha256[:16], 16)).permutation(np.flatnonzero(~full))
        wanted = max(1, round(full.sum() * (1 / _AROUND_AN_OBJECT - 1)))
        return [views[index] for index in sorted([*np.flatnonzero(full), *empty[:wanted]])]

    def visits(self, sample: Sample) -> int:
        return min(len(self.favoured(sample)), _MOST_VISITS) if isinstance(self.config.spec.data.tile, Tile) else 1

    def pick(self, sample: Sample, rng: np.random.Generator) -> View:
        _, _, width, height = self.views(sample)[0].window
        left, top = self.corner(sample, np.array([width, height]), rng)
        return View((left, top, left + width, top + height))

    def corner(self, sample: Sample, sides: np.ndarray, rng: np.random.Generator) -> list[int]:
        """Where a training window of this width and height begins."""
        full = np.array([sample.main.width, sample.main.height])
        if (sides >= full).all():
            return [0, 0]
        # Drawn beyond the edges and moved back, or few windows would hold the pixels there.
        corner = rng.integers(-sides // 2, full - sides // 2 + 1)
        points = self._points(sample) if isinstance(self.config.spec.data.tile, Tile) else ()
        if len(points) and rng.random() < _AROUND_AN_OBJECT:
            corner = points[rng.integers(len(points))] - sides * rng.uniform(0.1, 0.9, 2)
        return corner.clip(0, (full - sides).clip(min=0)).astype(int).tolist()

    def shrinking(self, sample: Sample) -> tuple[float, float]:
        """The factors by which a sample's heights and widths reach the network."""
        _, _, width, height = self.views(sample)[0].window
        return self._preprocess["height"] / height, self._preprocess["width"] / width

    def too_small(self, what: str, pixels: float, least: float) -> dict[str, str]:
        """The caution for things that are this many pixels across in the input, if that is under `least`."""
        if pixels >= least:
            return {}
        size = "x".join(map(str, self.config.spec.data.image_size))
        fix = 'Set data.tile, such as {"size": 512}, or' if not self._preprocess["tile"] else "Use smaller tiles, or"
        message = f"At {size}, {what} shrink to {pixels:.1f} pixels, and the network needs about {least}."
        return {"objects_too_small": f"{message} {fix} raise data.image_size."}

    def _points(self, sample: Sample) -> np.ndarray:
        if sample.key not in self._found:
            self._found[sample.key] = np.empty((0, 2)) if sample.label is None else self.objects(sample)
        return self._found[sample.key]

    @cached_property
    def _found(self) -> dict[str, np.ndarray]:
        return {}

    @cached_property
    def _preprocess(self) -> Json:
        return tiled_preprocess(self.config)
