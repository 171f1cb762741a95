"""Gathers what a batch's views need into a few arrays, on the host. It uses NumPy alone, and may run in any process."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from models.data.augmentation.draws import Augmented, Pane
from models.data.augmentation.pictures import Picture, PictureCache
from models.data.augmentation.warp import Layout
from models.data.dataset import Arrays

T = TypeVar("T")
Parts = Mapping[str, np.ndarray | list[Picture]]
"""What a task gives for a pane."""

_FEWEST_ROWS = 8


class Collated(NamedTuple):
    sources: Arrays
    labels: Arrays
    geometry: Arrays
    """For N views of K panes: `matrices` [N,K,2,3], `frames` [N,K,4] and `looks`. For each list of L pictures,
    `NAME/sampling` [N,L,K,6] from the input's pixels to a picture's, and `NAME/places` [N,L,K,4] in the atlas. Unless
    the device has all pictures already, `atlas` holds the pixels that this batch reads. If any view is aliased,
    `aliased` [N] says which."""
    layout: Layout


def collate(
    views: list[Augmented],
    source: Callable[[Pane], Parts] | None,
    label: Callable[[Pane], Parts] | None,
    size: tuple[int, int],
    pictures: PictureCache | Mapping[Picture, int],
) -> Collated:
    """For inputs of `size`. `pictures` reads the pictures, or says where each starts in the device's atlas."""
    panes = max(len(view.panes) for view in views)
    sources, labels = _asked(source, views), _asked(label, views)
    grid = [_filled(list(view.panes), panes) for view in views]
    to_sample = np.array([[pane.matrix for pane in row] for row in grid]).reshape(len(views), panes, 2, 3)
    geometry = {
        "matrices": _inverse(to_sample),
        "frames": np.array([[pane.frame for pane in row] for row in grid], np.float32),
        "looks": np.array([view.look for view in views], np.float32),
    }
    if grid[0][0].end_matrix:
        geometry["end_matrices"] = _inverse(np.array([row[0].end_matrix for row in grid]).reshape(-1, 2, 3))
    if any(view.aliased for view in views):
        geometry["aliased"] = np.array([view.aliased for view in views])
    packer = _Packer(pictures)
    for rows in (sources, labels):
        for name, first in rows[0][0].items():
            if isinstance(first, list):
                listed = np.array([_filled([parts[name] for parts in row], panes) for row in rows], object)
                geometry |= _sampled(name, listed.swapaxes(1, 2), to_sample, geometry["frames"], size, packer)
    if packer.pieces:
        geometry["atlas"] = packer.atlas()
    stacked = {name: np.stack([_arrays(row[0])[name] for row in sources]) for name in _arrays(sources[0][0])}
    layout = Layout(size, upright=not (to_sample[..., 0, 1].any() or to_sample[..., 1, 0].any()))
    return Collated(stacked, _padded(labels, views) if label else {}, geometry, layout)


def _asked(task: Callable[[Pane], Parts] | None, views: list[Augmented]) -> list[list[Parts]]:
    return [[task(pane) if task else {} for pane in view.panes] for view in views]


def _filled(values: list[T], count: int) -> list[T]:
    """A view that is no mosaic repeats its pane, and no pixel lies in the repeats."""
    return values * (count // len(values))


def _arrays(parts: Parts) -> Arrays:
    return {name: value for name, value in parts.items() if not isinstance(value, list)}


def _inverse(matrices: np.ndarray) -> np.ndarray:
    linear = np.linalg.inv(matrices[..., :2])
    return np.concatenate([linear, -linear @ matrices[..., 2:]], -1).astype(np.float32)


def _padded(labels: list[list[Parts]], views: list[Augmented]) -> Arrays:
    """A label's scalars are stacked. Its tables are padded to a power of two, so that few shapes ever occur."""
    rows = [[_arrays(parts) for parts in row] for row in labels]
    first = rows[0][0]
    result = {name: np.stack([row[0][name] for row in rows]) for name, value in first.items() if not value.ndim}
    result["labelled"] = np.array([all(pane.sample.label is not None for pane in view.panes) for view in views])
    if not (tables := [name for name, value in first.items() if value.ndim]):
        return result
    counts = [[len(arrays[tables[0]]) for arrays in row] for row in rows]
    totals = np.array([sum(row) for row in counts])
    valid = np.arange(max(_FEWEST_ROWS, 1 << int(totals.max() - 1).bit_length())) < totals[:, None]
    joined = {name: np.concatenate([arrays[name] for row in rows for arrays in row]) for name in tables}
    joined["pane"] = np.concatenate([np.repeat(np.arange(len(row)), row) for row in counts])
    for name, values in joined.items():
        result[name] = np.zeros((*valid.shape, *values.shape[1:]), values.dtype)
        result[name][valid] = values
    return result | {"valid": valid}


def _sampled(
    name: str, pictures: np.ndarray, to_sample: np.ndarray, frames: np.ndarray, size: tuple[int, int], packer: "_Packer"
) -> Arrays:
    """`pictures` is [N,L,K]. Pixels are counted from the centre of the first one, in the input and in the pictures."""
    windows = np.array([picture.window for picture in pictures.flat], float).reshape(*pictures.shape, 2, 2)
    sides = np.array([picture.size[::-1] for picture in pictures.flat]).reshape(*pictures.shape, 2)
    scales = sides / (windows[..., 1, :] - windows[..., 0, :])
    linear = to_sample[:, None, ..., :2] * scales[..., None] / size[::-1]
    origins = (to_sample[:, None, ..., 2] - windows[..., 0, :]) * scales + linear.sum(-1) / 2 - 0.5
    # The pixels that a pane's frame can read, with some to spare for rounding.
    corners = frames.reshape(len(frames), 1, -1, 2, 2).swapaxes(-1, -2) * np.array(size[::-1])[:, None] - 0.5
    steps = linear[..., None] * corners[..., None, :, :]
    first = np.floor(origins + steps.min(-1).sum(-1) - 1).clip(0, sides - 2).astype(int)
    last = np.ceil(origins + steps.max(-1).sum(-1) + 2).clip(2, sides).astype(int)
    parts = np.concatenate([first, np.maximum(last, first + 2)], -1).reshape(-1, 4).tolist()
    starts = np.array([packer.place(*each) for each in zip(pictures.flat, map(tuple, parts), strict=True)])
    return {
        f"{name}/sampling": np.concatenate([linear, origins[..., None]], -1).reshape(*pictures.shape, 6).astype("f4"),
        f"{name}/places": np.concatenate([starts.reshape(*pictures.shape, 2), sides - 1], -1),
    }


class _Packer:
    """Says where pictures lie in the atlas. Unless the device has them all, it packs the parts that a batch reads."""

    def __init__(self, pictures: PictureCache | Mapping[Picture, int]) -> None:
        self._pictures = pictures
        self._placed: dict[tuple[Picture, tuple[int, ...]], tuple[int, int]] = {}
        self._length = 0
        self.pieces: list[np.ndarray] = []

    def place(self, picture: Picture, part: tuple[int, ...]) -> tuple[int, int]:
        """Where the picture's first pixel is, or would be, and the distance from one of its rows to the next."""
        if not isinstance(self._pictures, PictureCache):
            return self._pictures[picture], picture.size[1]
        if (picture, part) not in self._placed:
            left, top, right, bottom = part
            # A copy, or every picture of the batch would stay in memory whole.
            self.pieces.append(np.array(self._pictures.read(picture)[top:bottom, left:right]).ravel())
            self._placed[picture, part] = self._length - top * (right - left) - left, right - left
            self._length += len(self.pieces[-1])
        return self._placed[picture, part]

    def atlas(self) -> np.ndarray:
        return np.concatenate(self.pieces)
