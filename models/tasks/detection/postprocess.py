"""From a detector's outputs to its answer. This is copied into every bundle's predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.data.pixels import as_input, open_rgb
from models.data.windows import Window, windows
from models.tasks.detection.boxes import areas, intersection, paired_ious

DEFAULT_THRESHOLD = 0.3
SAME_OBJECT_IOU = 0.5
_EDGE = 0.01
"""A box that ends within this share of a tile's side from an inner edge of the tile may have been cut off there."""


def in_pixels(outputs: dict[str, np.ndarray], window: Window) -> dict[str, np.ndarray]:
    """One window's detections in the image's pixels, without the padding. Each axis has its own scale."""
    left, top, right, bottom = window
    real = outputs["scores"] > 0
    boxes = outputs["boxes"][real] * np.array([right - left, bottom - top] * 2, np.float32)
    boxes += np.array([left, top] * 2, np.float32)
    return {"boxes": boxes, "scores": outputs["scores"][real], "labels": outputs["labels"][real]}


def merged(
    parts: list[Window], outputs: list[dict[str, np.ndarray]], size: tuple[int, int], most: int
) -> dict[str, np.ndarray]:
    """The detections in an image of `size` (width, height), best first, from those of each of its windows."""
    each = [in_pixels(output, part) for output, part in zip(outputs, parts, strict=True)]
    found = {name: np.concatenate([one[name] for one in each]) for name in each[0]}
    sources = np.repeat(np.array(parts, np.float32), [len(one["scores"]) for one in each], axis=0)
    found["boxes"] = found["boxes"].clip(0, np.array(size * 2, np.float32))
    in_padding = np.any(found["boxes"][:, :2] >= size, 1) & np.any(sources[:, 2:] > size, 1)
    order = np.argsort(-found["scores"], kind="stable")
    order = order[~in_padding[order]]
    found = {name: values[order] for name, values in found.items()}
    return found if len(parts) == 1 else _joined(found, sources[order], size, most)


def _joined(
    found: dict[str, np.ndarray], sources: np.ndarray, size: tuple[int, int], most: int
) -> dict[str, np.ndarray]:
    """Merge duplicates across tiles. Two boxes are one object if they overlap within the strip that both tiles cover.

    The object gets its best score, and its best box that no tile's edge cut, or else the box around all its pieces.
    """
    boxes, labels = found["boxes"], found["labels"]
    near = np.abs(boxes - sources) <= _EDGE * np.tile(sources[:, 2:] - sources[:, :2], 2)
    cut = (near & np.concatenate([sources[:, :2] > 0, sources[:, 2:] < size], 1)).any(1)
    free = np.ones(len(boxes), bool)

    def take_object(first: int) -> list[int]:
        free[first], pieces = False, [first]
        for piece in pieces:  # The list grows in the loop, to follow a large object across several tiles.
            others = np.flatnonzero(free & (labels == labels[first]) & (sources != sources[piece]).any(1))
            strips = intersection(sources[piece], sources[others])
            ious = paired_ious(intersection(boxes[piece], strips), intersection(boxes[others], strips))
            same = others[ious > SAME_OBJECT_IOU]
            free[same] = False
            pieces += same.tolist()
        return pieces

    kept, joined = [], []
    for first in range(len(boxes)):
        if not free[first]:
            continue
        pieces = take_object(first)
        around = np.concatenate([boxes[pieces, :2].min(0), boxes[pieces, 2:].max(0)])
        if cut[pieces].all():
            others = np.flatnonzero(~cut & (labels == labels[first]))
            twins = others[_shows_whole(around, sources[pieces], boxes[others], sources[others])]
            if not free[twins].all():  # The object is listed already, with a better score.
                continue
            pieces += take_object(twins[0]) if len(twins) else []
        whole = min((piece for piece in pieces if not cut[piece]), default=None)
        kept.append(first)
        joined.append(around if whole is None else boxes[whole])
        if len(kept) == most:
            break
    return {
        "boxes": np.array(joined, np.float32).reshape(-1, 4),
        "scores": found["scores"][kept],
        "labels": labels[kept],
    }


def _shows_whole(fragment: np.ndarray, cut_by: np.ndarray, boxes: np.ndarray, tiles: np.ndarray) -> np.ndarray:
    """Which of the `boxes`, each found in one of `tiles`, show the object of which the tiles `cut_by` saw a fragment.

    A fragment's box is often too imprecise for the IoU. So it is enough that another tile saw most of the fragment,
    and that half of the fragment, or of what its tile shows of that tile's box, is common to both.
    """
    other_tile = (tiles[:, None] != cut_by).any(2).all(1)
    sees_it = areas(intersection(fragment, tiles)) > areas(fragment) / 2
    smaller = np.minimum(areas(fragment), areas(intersection(boxes, cut_by[0])))
    return other_tile & sees_it & (areas(intersection(fragment, boxes)) > smaller / 2) & (smaller > 0)


def list_detections(found: dict[str, np.ndarray], meta: dict[str, Any]) -> list[dict[str, Any]]:
    """The detections that reach their class's threshold, best first."""
    ids = meta["details"].get("category_ids", {})
    detections = []
    for box, score, label in zip(*(found[name].tolist() for name in ("boxes", "scores", "labels")), strict=True):
        name = meta["classes"][label]
        if score >= meta["thresholds"].get(name, DEFAULT_THRESHOLD):
            original = {"category_id": ids[name]} if name in ids else {}
            corners = [round(value, 2) for value in box]
            detections.append({"class": name, **original, "score": round(score, 6), "box": corners})
    return detections


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    image = open_rgb(path, meta["preprocess"])
    preprocess = meta["preprocess"]
    parts = windows(*image.size, preprocess)
    outputs = [run(images=as_input(image, preprocess, part)) for part in parts]
    found = merged(parts, outputs, image.size, meta["spec"]["model"]["max_detections"])
    return {"width": image.width, "height": image.height, "detections": list_detections(found, meta)}
