"""The geometry of boxes [..., 4], as x1, y1, x2, y2. This is copied into every bundle's predict.py."""

import numpy as np


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2:] - boxes[..., :2]).clip(min=0).prod(-1)


def intersection(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The box that each pair has in common. The two arrays broadcast."""
    low, high = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return np.concatenate([low, high], -1)


def paired_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = areas(intersection(first, second))
    return shared / (areas(first) + areas(second) - shared).clip(min=1e-12)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of every box in `first` with every one in `second`."""
    return paired_ious(first[:, None], second)
