"""A sample's labelled boxes, and their geometry. Boxes are [n, 4] arrays of x1, y1, x2, y2."""

from dataclasses import dataclass

import numpy as np

from models.data.manifest import Sample


@dataclass(frozen=True)
class Truth:
    """In the upright image's pixels."""

    boxes: np.ndarray
    classes: list[str]
    """Of the objects to be found, which leaves out crowds."""
    ignore: np.ndarray
    """Crowds, and regions that were marked as not labelled."""
    ignore_classes: list[str | None]
    """A crowd's class. None for a region that is ignored for all classes."""

    @classmethod
    def of(cls, sample: Sample) -> "Truth":
        single = [item for item in sample.label["objects"] if not item.get("crowd")]
        crowds = [item for item in sample.label["objects"] if item.get("crowd")]
        regions = sample.label.get("ignore", [])
        return cls(
            _array([item["box"] for item in single]),
            [item["class"] for item in single],
            _array([*(item["box"] for item in crowds), *regions]),
            [*(item["class"] for item in crowds), *[None] * len(regions)],
        )


def _array(boxes: list[list[float]]) -> np.ndarray:
    return np.array(boxes, dtype=np.float64).reshape(-1, 4)


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).clip(min=0).prod(1)


def _intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return sides.clip(min=0).prod(2)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union, as [first, second]."""
    shared = _intersections(first, second)
    return shared / (areas(first)[:, None] + areas(second) - shared).clip(min=1e-12)


def shares_inside(boxes: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """How much of each box lies in each region, as [boxes, regions]."""
    return _intersections(boxes, regions) / areas(boxes)[:, None].clip(min=1e-12)
