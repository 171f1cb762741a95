"""Point clouds are float32 rows of x, y, z and intensity. This is copied into every bundle's predict.py."""

from pathlib import Path

import numpy as np


def read_cloud(path: Path) -> np.ndarray:
    return points_in(path.read_bytes())


def points_in(content: bytes) -> np.ndarray:
    """Without the points that aren't finite, which is how some sensors mark a beam that never came back."""
    if len(content) % 16:
        raise ValueError(f"its {len(content)} bytes are no whole number of points of four float32 values")
    points = np.frombuffer(content, "<f4").reshape(-1, 4)
    return points[np.isfinite(points).all(1)]


def in_range(points: np.ndarray, limits: list[float]) -> np.ndarray:
    """`limits` are the minimum x, y and z, and then the maximum."""
    low, high = np.array(limits, np.float32).reshape(2, 3)
    return np.all((points[:, :3] >= low) & (points[:, :3] < high), axis=1)


def in_view(points: np.ndarray, view: list[float] | None) -> np.ndarray:
    """`view` is a heading and the angle to each side of it, in radians. None sees all around."""
    if view is None:
        return np.ones(len(points), bool)
    return np.cos(np.arctan2(points[:, 1], points[:, 0]) - view[0]) >= np.cos(view[1])


def packed(points: np.ndarray, limits: list[float], capacity: int) -> dict[str, np.ndarray]:
    """The network's inputs."""
    return padded_cloud(points[in_range(points, limits)], capacity)


def padded_cloud(points: np.ndarray, capacity: int) -> dict[str, np.ndarray]:
    """A cloud that is too large is subsampled evenly, so that no part of the scan is lost."""
    if len(points) > capacity:
        points = points[np.arange(capacity) * len(points) // capacity]
    padded = np.pad(points.astype(np.float32), [(0, capacity - len(points)), (0, 0)])
    return {"points": padded, "num_points": np.array(len(points), np.int32)}
