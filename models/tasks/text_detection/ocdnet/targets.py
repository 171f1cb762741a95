"""The maps that DBNet learns, from outlines in the input's pixels. A pixel's centre is half a pixel from its corner."""

import numpy as np

from models.tasks.text_detection.shapes import measures

LEAST_TEXT_PIXELS = 4
THRESHOLDS = (0.3, 0.7)


def target_maps(
    outlines: list[np.ndarray], ignored: list[bool], size: tuple[int, int], shrink_ratio: float
) -> dict[str, np.ndarray]:
    """The shrunk text map `core` with its loss mask `counted`, and the `threshold` map with its loss mask `near`."""
    core, near, unsure = (np.zeros(size, bool) for _ in range(3))
    closeness = np.zeros(size, np.float32)
    for outline, ignore in zip(outlines, ignored, strict=True):
        area, perimeter = measures(outline)
        shrink = area * (1 - shrink_ratio**2) / perimeter
        left, top = np.floor(outline.min(0) - shrink).clip(0).astype(int)
        right, bottom = np.minimum(np.ceil(outline.max(0) + shrink), size[::-1]).astype(int)
        if left >= right or top >= bottom:
            continue
        patch = np.s_[top:bottom, left:right]
        depth = _depth(outline - (left, top), bottom - top, right - left)
        own = depth >= shrink
        if ignore or thickness(outline) < LEAST_TEXT_PIXELS or not own.any():
            unsure[patch] |= depth > 0
        else:
            core[patch] |= own
            near[patch] |= depth > -shrink
            np.maximum(closeness[patch], 1 - np.abs(depth) / np.float32(shrink), out=closeness[patch])
    low, high = THRESHOLDS
    return {"core": core, "counted": core | ~unsure, "threshold": low + (high - low) * closeness, "near": near}


def thickness(outline: np.ndarray) -> float:
    """The short side of a rectangle with the same area and perimeter, which is a text's height even if it curves."""
    area, perimeter = measures(outline)
    return (perimeter - max(0.0, perimeter**2 - 16 * area) ** 0.5) / 4


def _depth(outline: np.ndarray, height: int, width: int) -> np.ndarray:
    """Each pixel's distance from the outline: positive inside it, and negative outside."""
    ys, xs = (np.arange(side, dtype=np.float32) + 0.5 for side in (height, width))
    nearest, inside = np.full((height, width), np.inf, np.float32), np.zeros((height, width), bool)
    for (x0, y0), (x1, y1) in zip(outline.tolist(), np.roll(outline, -1, 0).tolist(), strict=True):
        x, y, dx, dy = xs - x0, ys[:, None] - y0, x1 - x0, y1 - y0
        along = ((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-9)).clip(0, 1)
        np.minimum(nearest, (x - along * dx) ** 2 + (y - along * dy) ** 2, out=nearest)
        if dy:
            inside ^= ((y0 > ys) != (y1 > ys))[:, None] & (x < y * (dx / dy))
    return np.where(inside, np.sqrt(nearest), -np.sqrt(nearest))
