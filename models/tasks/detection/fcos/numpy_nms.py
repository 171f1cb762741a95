"""The steps of `nms` in NumPy, for a runtime that has no NMS. This is copied into such a bundle's predict.py."""

from typing import Any

import numpy as np

from models.tasks.detection.boxes import paired_ious

MIN_SCORE = 1e-3


def candidate_count(detections: int) -> int:
    """How many of the best pairs of a cell and a class go into NMS."""
    return max(1000, 10 * detections)


def numpy_nms(raw: dict[str, np.ndarray], meta: dict[str, Any]) -> dict[str, np.ndarray]:
    """One image's detections, from its `logits` [cells,C] and `boxes` [cells,4]. Zeros fill up the rest."""
    settings, logits = meta["spec"]["model"], raw["logits"]
    most = settings["max_detections"]
    scores = np.exp(-np.logaddexp(0, -logits.ravel()))  # The sigmoid, in a form that can't overflow.
    best = np.flatnonzero(scores > MIN_SCORE)
    best = best[np.argsort(-scores[best], kind="stable")[: candidate_count(most)]]
    cells, labels = np.divmod(best, logits.shape[1])
    boxes = raw["boxes"][cells].clip(0, 1)
    kept, left = list[int](), np.arange(len(best))
    while len(left) and len(kept) < most:
        first, left = left[0], left[1:]
        kept.append(first)
        left = left[(labels[left] != labels[first]) | (paired_ious(boxes[first], boxes[left]) <= settings["nms_iou"])]
    found = {"boxes": boxes[kept], "scores": scores[best][kept], "labels": labels[kept]}
    padding = [(0, most - len(kept)), (0, 0)]
    return {name: np.pad(values, padding[: values.ndim]) for name, values in found.items()}
