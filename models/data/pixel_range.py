"""Chooses the one range, from black to white, by which a dataset's deep images become 8-bit ones.

Scaling each image by itself would lose what tells a warm scene from a cold one, and scaling by the type's full range
would leave thermal counts or 12-bit data flat.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from models.data.manifest import File, Levels, Sample

Range = tuple[float, float]

_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_NO_DATA = (0, 65535, 32767, -32767, -32768, -9999)
"""What sensors and maps write for missing and saturated pixels. They would stretch a narrow range until it is flat."""
_PIXELS_SAMPLED = 2**16
_SMALLEST_SHARE = 1 / 8
"""Data that spans less of a range than this has under 32 of its 256 levels."""


def measure(values: np.ndarray) -> Levels:
    """The levels of an image's `deep_values`."""
    is_float, values = values.dtype.kind == "f", values[..., :3].astype(np.result_type(values, np.float32))
    values[np.isin(values, _NO_DATA) | (np.abs(values) > 1e30)] = np.nan
    step = math.ceil(math.sqrt(values.shape[0] * values.shape[1] / _PIXELS_SAMPLED))
    sampled = values[::step, ::step]
    if np.isnan(sampled).all():
        return Levels(is_float)
    low, high = np.nanquantile(sampled, [0.005, 0.995], method="nearest")
    # A value counts only where a block of 2x2 pixels reaches it, which a dead pixel, a dead line or a glint doesn't.
    block = values[1:, 1:], values[1:, :-1], values[:-1, 1:], values[:-1, :-1]
    lowest = np.nanmin(reduce(np.maximum, block), initial=low)
    highest = np.nanmax(reduce(np.minimum, block), initial=high)
    return Levels(is_float, (float(lowest), float(low), float(high), float(highest)))


def choose_range(levels: list[Levels], beside_8_bits: bool = False) -> Range:
    """The usual range of a bit depth if the images fill enough of it, or else their own with a margin.

    Less is enough `beside_8_bits`, since such images should look as their 8-bit neighbours do.
    """
    black, white = _span(levels)
    usual = next((top for top in _USUAL_WHITES if white <= top), math.inf)
    if black >= 0 and white - black >= usual * (_SMALLEST_SHARE if beside_8_bits else 0.5):
        return 0, usual
    margin = (white - black) / 10 or 1
    return black - margin, white + margin


def _span(levels: list[Levels]) -> Range:
    """The lowest and highest value, without the most extreme 2% of the images."""
    rows = np.sort([each.values for each in levels if each.values] or [(0, 0, 1, 1)], axis=0)
    spared = math.ceil(len(rows) / 50) if len(rows) >= 10 else 0
    (lowest, low), (high, highest) = rows[spared, :2].tolist(), rows[-1 - spared, 2:].tolist()
    # Small hot or cold objects may widen the range, but not so far that the bulk of the pixels loses its contrast.
    reach = 2 * (high - low) or math.inf
    return max(lowest, low - reach), min(highest, high + reach)


def image_files(samples: Iterable[Sample]) -> list[File]:
    return [file for sample in samples for file in sample.files.values() if file.width]


def range_for(files: list[File]) -> Range | None:
    """None if no image is deep."""
    levels = [file.levels for file in files if file.levels]
    return choose_range(levels, beside_8_bits=len(levels) < len(files)) if levels else None


def is_clipped(levels: Levels, pixel_range: Range) -> bool:
    """Whether over a quarter of the span of an image's values lies outside a range."""
    if not levels.values:
        return False
    _, low, high, _ = levels.values
    return min(high, pixel_range[1]) - max(low, pixel_range[0]) < 0.75 * (high - low)


def is_flat(levels: Levels, pixel_range: Range) -> bool:
    """Whether an image that has contrast of its own keeps under two levels of it."""
    return bool(levels.values and 0 < levels.values[-1] - levels.values[0] < (pixel_range[1] - pixel_range[0]) / 128)


def range_in_effect(pixel_range: Range | None, levels: list[Levels]) -> Range:
    """With no range, images are scaled by their type: see `pixels.read_rgb`."""
    fitting = (top for top in (1, 255) if all(each.is_float for each in levels) and _span(levels)[1] <= top)
    return pixel_range or (0, next(fitting, 65535))


def loses(pixel_range: Range | None, files: list[File]) -> bool:
    """Whether a range clips over 5% of the deep images, or leaves them all flat."""
    if not (levels := [file.levels for file in files if file.levels]):
        return False
    (black, white), (low, high) = (pixel_range := range_in_effect(pixel_range, levels)), _span(levels)
    clipped = sum(is_clipped(each, pixel_range) for each in levels)
    return clipped > len(levels) / 20 or high - low < (white - black) * _SMALLEST_SHARE


def shown(pixel_range: Range | None) -> str:
    return f"{pixel_range[0]:.6g} to {pixel_range[1]:.6g}" if pixel_range else "the full range of their type"
