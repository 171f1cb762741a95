"""Arithmetic that the evaluators of several tasks share. A metric that is undefined is None."""

from collections.abc import Iterable

import numpy as np


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def mean_of_defined(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return ratio(sum(defined), len(defined))


def greedy_matches(overlaps: np.ndarray, threshold: float) -> np.ndarray:
    """Each row in turn takes the free column that it overlaps most, if by `threshold` or more, or else -1."""
    matches, free = np.full(len(overlaps), -1), np.ones(overlaps.shape[1], bool)
    for row in np.flatnonzero((overlaps >= threshold).any(1)):
        candidates = overlaps[row] * free
        if candidates.max() >= threshold:
            matches[row] = candidates.argmax()
            free[matches[row]] = False
    return matches
