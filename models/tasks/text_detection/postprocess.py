"""From a text map to outlines. This is copied into every bundle's predict.py."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.data.pixels import as_input, open_rgb
from models.tasks.text_detection.shapes import blobs, fitted_rectangle, grown_outline, measures

LEAST_CORE_PIXELS = 4


def growth(area: float, perimeter: float, model: dict[str, Any]) -> float:
    """The distance by which a shrunk text region (a core) is grown back: DBNet's unclipping.

    No fixed `unclip_ratio` undoes the shrinking for both words and long lines. But a rectangle grown by d has the area
    a + pd + 4d^2 and the perimeter p + 8d, and training shrank it by d = k area / perimeter, which can be solved for d.
    """
    if model["unclip_ratio"]:
        return area * model["unclip_ratio"] / perimeter
    k = 1 - model["shrink_ratio"] ** 2
    squared, linear = 8 - 4 * k, perimeter * (1 - k)
    return (math.sqrt(linear**2 + 4 * squared * k * area) - linear) / (2 * squared)


def find_text(text_map: np.ndarray, size: tuple[int, int], model: dict[str, Any]) -> dict[str, np.ndarray]:
    """Outlines in an image of `size` (width, height), best first: `scores`, all `points`, and the `counts` in each."""
    sums = np.pad(text_map.cumsum(1, dtype=np.float64), ((0, 0), (1, 0)))
    scored = []
    for blob in blobs(text_map > model["map_threshold"]):
        ys, starts, ends = blob.T
        if (area := (ends - starts).sum()) >= LEAST_CORE_PIXELS:
            scored.append((round((sums[ys, ends] - sums[ys, starts]).sum() / area, 6), blob))
    scored = sorted(scored, key=lambda pair: -pair[0])[: model["max_detections"]]
    outlines = [_outline(blob, model) for _, blob in scored]
    points = np.concatenate([np.empty((0, 2)), *outlines]) * size / text_map.shape[::-1]
    return {
        "scores": np.array([score for score, _ in scored]),
        "counts": np.array([len(outline) for outline in outlines], int),
        "points": points.clip(0, size),
    }


def _outline(blob: np.ndarray, model: dict[str, Any]) -> np.ndarray:
    if model["outline"] == "polygon":
        _, perimeter = measures(grown_outline(blob, 0))
        return grown_outline(blob, growth((blob[:, 2] - blob[:, 1]).sum(), perimeter, model))
    centre, axes, sides = fitted_rectangle(blob)
    halves = sides / 2 + growth(sides.prod(), 2 * sides.sum(), model)
    return centre + (np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * halves) @ axes


def detections(found: dict[str, np.ndarray], threshold: float) -> list[dict[str, Any]]:
    outlines = np.split(found["points"], found["counts"].cumsum())[:-1]
    return [
        {"polygon": outline.round(1).tolist(), "score": score}
        for outline, score in zip(outlines, found["scores"].tolist(), strict=True)
        if score >= threshold
    ]


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    image = open_rgb(path, meta["preprocess"])
    text_map = run(images=as_input(image, meta["preprocess"]))["text_map"][0]
    found = find_text(text_map, image.size, meta["spec"]["model"])
    return {"detections": detections(found, meta["thresholds"]["text"])}
