"""Upright 3D boxes: x, y, z of the centre, length, width, height, and yaw. This is copied into bundles' predict.py.

x is forward, y left and z up. The length lies along the heading, which is `yaw` radians from x towards y.
"""

import numpy as np

_CORNERS = np.array([[1, 1], [-1, 1], [-1, -1], [1, -1]]) / 2


def rotated(points: np.ndarray, angle: np.ndarray | float) -> np.ndarray:
    """x and y [..., 2], rotated about the origin."""
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(angle), np.sin(angle)
    return np.stack([x * cos - y * sin, x * sin + y * cos], -1)


def corners(boxes: np.ndarray) -> np.ndarray:
    """[N,4,2] in bird's-eye view, anticlockwise from the front left."""
    return boxes[:, None, :2] + rotated(_CORNERS * boxes[:, None, 3:5], boxes[:, None, 6])


def inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The indices of the points in a box."""
    near = np.flatnonzero(np.abs(points[:, 0] - box[0]) <= np.hypot(box[3], box[4]) / 2)
    offsets = points[near, :3] - box[:3]
    offsets[:, :2] = rotated(offsets[:, :2], -box[6])
    return near[(np.abs(offsets) <= box[3:6] / 2).all(1)]


def overlaps(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The IoU of every pair, [N,M], in bird's-eye view and in 3D."""
    first, second = (np.asarray(boxes, np.float64).reshape(-1, 7) for boxes in (first, second))
    one, other = first[:, None], second[None]
    reach = (np.hypot(one[..., 3], one[..., 4]) + np.hypot(other[..., 3], other[..., 4])) / 2
    rows, columns = np.nonzero(np.hypot(one[..., 0] - other[..., 0], one[..., 1] - other[..., 1]) < reach)
    area = np.zeros(reach.shape)
    area[rows, columns] = _shared_area(first[rows], second[columns])
    top = np.minimum(one[..., 2] + one[..., 5] / 2, other[..., 2] + other[..., 5] / 2)
    bottom = np.maximum(one[..., 2] - one[..., 5] / 2, other[..., 2] - other[..., 5] / 2)
    volume = area * np.maximum(top - bottom, 0)
    areas, volumes = (one[..., 3:end].prod(-1) + other[..., 3:end].prod(-1) for end in (5, 6))
    return area / np.maximum(areas - area, 1e-12), volume / np.maximum(volumes - volume, 1e-12)


def _shared_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The intersection area of each pair. In the frame of `first`, the outline of `second` is clamped into `first`.

    Each edge is split where it crosses the line of a side, so that clamping keeps its pieces straight. Pieces that
    were outside then lie on the sides and add no area, and touching or parallel edges need no special case.
    """
    start = rotated(corners(second) - first[:, None, :2], -first[:, None, 6])
    along, half = np.roll(start, -1, 1) - start, first[:, None, 3:5] / 2
    safe = np.where(np.abs(along) < 1e-30, 1, along)
    cuts = np.concatenate([0 * start[..., :1], (half - start) / safe, (-half - start) / safe], 2)
    points = start[:, :, None] + np.sort(cuts.clip(0, 1))[..., None] * along[:, :, None]
    x, y = np.moveaxis(points.reshape(len(first), 20, 2).clip(-half, half), 2, 0)
    return np.abs((x * np.roll(y, -1, 1) - y * np.roll(x, -1, 1)).sum(1)) / 2


def bev_nms(boxes: np.ndarray, most: float) -> list[int]:
    """NMS in bird's-eye view: the boxes whose IoU with every earlier kept one is at most `most`."""
    kept, left = [], np.arange(len(boxes))
    while len(left):
        kept.append(int(left[0]))
        left = left[1:][overlaps(boxes[left[0]], boxes[left[1:]])[0][0] <= most]
    return kept
