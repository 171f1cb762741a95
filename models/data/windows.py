"""The one definition of which parts of an image a detector or a segmenter sees. It is copied into predict.py."""

import math
from itertools import product
from typing import Any

Window = tuple[int, int, int, int]
"""Left, top, right and bottom."""


def windows(width: int, height: int, preprocess: dict[str, Any]) -> list[Window]:
    """Row by row; without a `tile`, just one. With `pad` they may reach past the right or the bottom, into black."""
    tile_height, tile_width = preprocess.get("tile") or (height, width)
    sides = (height, tile_height), (width, tile_width)
    rows, columns = (_spans(length, tile, preprocess.get("overlap", 0)) for length, tile in sides)
    if preprocess.get("resize") == "pad":
        # One scale for both axes, and for tiles the same in every image.
        scale = max(tile_height / preprocess["height"], tile_width / preprocess["width"])
        rows = [(top, top + max(tile_height, round(scale * preprocess["height"]))) for top, _ in rows]
        columns = [(left, left + max(tile_width, round(scale * preprocess["width"]))) for left, _ in columns]
    return [(left, top, right, bottom) for (top, bottom), (left, right) in product(rows, columns)]


def _spans(length: int, tile: int, overlap: float) -> list[tuple[int, int]]:
    """Evenly spread, with the last one ending at the edge. An `overlap` from 1 up is in pixels."""
    if length <= tile:
        return [(0, length)]
    steps = math.ceil((length - tile) / (tile - int(overlap if overlap >= 1 else tile * overlap)))
    starts = [step * (length - tile) // steps for step in range(steps + 1)]
    return [(start, start + tile) for start in starts]
