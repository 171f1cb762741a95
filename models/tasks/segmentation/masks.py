"""A mask's pixels as numbers, and a summary of them that is small enough to keep for a whole dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from models.core.contract import Json
from models.core.errors import DataError
from models.data.dataset import Dataset
from models.data.drawing import Colour
from models.data.images import decode
from models.data.manifest import Sample
from models.tasks.segmentation.postprocess import nearest

Encoding = Literal["index", "colour", "binary"]
MAX_VALUES = 4096
IGNORED = -1
_GREY = 0x010101
_TINT = 24


def pack(colour: Colour) -> int:
    return colour[0] << 16 | colour[1] << 8 | colour[2]


def unpack(value: int) -> Colour:
    return value >> 16, value >> 8 & 255, value & 255


def is_grey(value: int) -> bool:
    return value % _GREY == 0


def values(mask: Image.Image, encoding: Encoding) -> np.ndarray:
    """[height, width] of int32: stored numbers, colours as 0xRRGGBB, or 0 for dark and 1 for bright."""
    if encoding == "colour":
        rgb = _rgb(mask).astype(np.int32)
        return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]
    if mask.mode in ("L", "F") or mask.mode.startswith("I") or (mask.mode == "P" and encoding == "index"):
        numbers = np.nan_to_num(np.asarray(mask), nan=255).astype(np.int32)
    else:
        numbers = _rgb(mask).max(axis=2).astype(np.int32)
    return (numbers >= 128).astype(np.int32) if encoding == "binary" else numbers


def stored_values(dataset: Dataset, sample: Sample) -> np.ndarray:
    return values(decode(dataset.path(sample.files["mask"])), sample.label["encoding"])


def resized(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    return mask[nearest(mask.shape[0], height)][:, nearest(mask.shape[1], width)]


def class_map(numbers: np.ndarray, label: Json, index: Mapping[str, int]) -> np.ndarray:
    """The `index` of the class of each of a sample's `stored_values`, as int16, or IGNORED."""
    classes = np.full(numbers.shape, IGNORED, np.int16)
    if not label["values"]:
        return classes
    known, indices = np.array(sorted((int(value), index[name]) for value, name in label["values"].items())).T
    places = np.searchsorted(known, numbers).clip(max=len(known) - 1)
    np.copyto(classes, indices.astype(np.int16)[places], where=known[places] == numbers)
    return classes


def _rgb(mask: Image.Image) -> np.ndarray:
    """Painting tools leave the background transparent, and some hold the whole mask in the alpha channel."""
    if mask.mode not in ("RGBA", "LA"):
        return np.asarray(mask.convert("RGB"))
    rgba = np.asarray(mask.convert("RGBA"))
    rgb, alpha = rgba[..., :3], rgba[..., 3:]
    if not alpha.any():
        return rgb
    return alpha.repeat(3, axis=2) if alpha.min() < alpha.max() and not rgb.any() else np.where(alpha > 0, rgb, 0)


@dataclass(frozen=True, slots=True)
class Survey:
    table: np.ndarray
    """A row for each value: the value, its pixels, and the length of its boundary with other values."""
    coloured: bool
    """Whether the values are colours rather than numbers."""
    palette: dict[int, int] | None
    """The colour of each number, if the file has a palette."""
    lossy: bool


def survey(name: str, mask: Image.Image) -> Survey:
    lossy = mask.format == "JPEG"
    numbers, coloured = values(mask, "index"), False
    if mask.mode == "F" and (np.nan_to_num(np.asarray(mask), nan=255) != numbers).any():
        raise DataError("not_a_mask", f"{name} holds fractions. Save each pixel's class as a whole number.", name)
    if len(mask.getbands()) > 2:
        rgb = _rgb(mask)
        coloured = bool((numbers - rgb.min(axis=2)).max() > (_TINT if lossy else 0))
    if coloured and lossy:
        message = f"{name} is a colour JPEG, which blurs classes into each other. Save masks as PNG."
        raise DataError("not_a_mask", message, name)
    if coloured:
        numbers = values(mask, "colour")
    present, counts = np.unique(numbers, return_counts=True)
    if len(present) > MAX_VALUES:
        message = f"{name} has {len(present)} different values, so it is a picture. A mask has one for each class."
        raise DataError("not_a_mask", message, name)
    palette = None
    if mask.mode == "P":
        entries = (mask.getpalette() or []) + [0] * 768
        palette = {number: pack(tuple(entries[3 * number : 3 * number + 3])) for number in present.tolist()}  # type: ignore[arg-type]
    # A JPEG is thresholded first, so that its noise doesn't count as boundaries.
    sides = _sides(np.where(numbers >= 128, present[-1], present[0]) if lossy else numbers, present)
    return Survey(np.stack([present, counts, sides], axis=1), coloured, palette, lossy)


def _sides(numbers: np.ndarray, present: np.ndarray) -> np.ndarray:
    sides = np.zeros(len(present), np.int64)
    for first, second in ((numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1])):
        differ = first != second
        for part in (first, second):
            sides += np.bincount(np.searchsorted(present, part[differ]), minlength=len(present))
    return sides
