"""The geometry of blobs of pixels. It is copied into predict.py, so it does without OpenCV, SciPy and Shapely.

A blob is an array of runs: rows of y, the first x and the x after the last. An outline is [corners, 2], of x and y,
and passes along the edges of pixels, clockwise on the screen.
"""

import math

import numpy as np


def runs_of(mask: np.ndarray) -> np.ndarray:
    ys, xs = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    return np.stack([ys[::2], xs[::2], xs[1::2]], 1)


def blobs(mask: np.ndarray) -> list[np.ndarray]:
    """The 4-connected components, from the top down."""
    runs = runs_of(mask)
    pitch = mask.shape[1] + 1
    starts, ends = runs[:, 0] * pitch + runs[:, 1], runs[:, 0] * pitch + runs[:, 2]
    touched_above = np.stack([np.searchsorted(ends, starts - pitch, "right"), np.searchsorted(starts, ends - pitch)], 1)
    parents = list(range(len(runs)))

    def root(run: int) -> int:
        while parents[run] != run:
            parents[run] = parents[parents[run]]
            run = parents[run]
        return run

    for run, (first, last) in enumerate(touched_above.tolist()):
        for other in range(first, last):
            older, newer = sorted((root(run), root(other)))
            parents[newer] = older
    roots = np.array([root(run) for run in range(len(runs))], int)
    order = np.argsort(roots, kind="stable")
    return np.split(runs[order], np.flatnonzero(np.diff(roots[order])) + 1) if len(runs) else []


def measures(outline: np.ndarray) -> tuple[float, float]:
    """Area and perimeter."""
    edges = np.roll(outline, -1, 0) - outline
    area = abs((outline[:, 0] * edges[:, 1] - outline[:, 1] * edges[:, 0]).sum()) / 2
    return float(area), float(np.hypot(*edges.T).sum())


def fitted_rectangle(blob: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the two axes (the more horizontal first) and the sides of a rectangle that stands for a blob.

    It is the minimum-area rectangle around the blob, shrunk on all sides until it has the blob's own area.
    Otherwise every stray pixel would add a row to a core, and several rows to its text.
    """
    hull = _hull([(x, y + down) for y, *xs in blob.tolist() for x in xs for down in (0, 1)])
    edges = np.roll(hull, -1, 0) - hull
    angles = (np.arctan2(edges[:, 1], edges[:, 0]) + math.pi / 4) % (math.pi / 2) - math.pi / 4
    axes = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
    along = axes @ hull.T
    best = np.ptp(along, axis=2).prod(1).argmin()
    low, high = along[best].min(1), along[best].max(1)
    sides, area = high - low, (blob[:, 2] - blob[:, 1]).sum()
    excess = (sides.sum() - math.sqrt((sides[0] - sides[1]) ** 2 + 4 * area)) / 2
    return (low + high) / 2 @ axes[best], axes[best], sides - excess


def _hull(points: list[tuple[int, int]]) -> np.ndarray:
    def chain(ordered: list[tuple[int, int]]) -> list[tuple[int, int]]:
        kept: list[tuple[int, int]] = []
        for x, y in ordered:
            while len(kept) > 1:
                (x0, y0), (x1, y1) = kept[-2:]
                if (x1 - x0) * (y - y0) > (y1 - y0) * (x - x0):
                    break
                kept.pop()
            kept.append((x, y))
        return kept[:-1]

    ordered = sorted(set(points))
    return np.array(chain(ordered) + chain(ordered[::-1]), float)


def grown_outline(blob: np.ndarray, distance: float) -> np.ndarray:
    """The outer edge of all pixels within `distance` of a blob, simplified to a polygon."""
    reach = round(distance)
    origin = np.array([blob[:, 1].min(), blob[:, 0].min()]) - reach - 1
    ys, starts, ends = (blob - origin[[1, 0, 0]]).T
    changes = np.zeros((ys.max() + reach + 2, ends.max() + reach + 2), np.int32)
    for down in range(-reach, reach + 1):
        across = int(math.sqrt((reach + 0.5) ** 2 - down**2))
        np.add.at(changes, (ys + down, starts - across), 1)
        np.add.at(changes, (ys + down, ends + across), -1)
    ring = _traced(changes.cumsum(1) > 0)
    tolerance = max(1.0, distance / 5) if len(ring) > 4 else 0.0
    far = int(np.hypot(*(ring - ring[0]).T).argmax())
    halves = (ring[: far + 1], np.concatenate([ring[far:], ring[:1]]))
    simpler = np.concatenate([_straightened(half, tolerance) for half in halves])
    return (simpler if len(simpler) > 3 else ring) + origin


def _traced(mask: np.ndarray) -> np.ndarray:
    """Walks around the first blob of a mask with an empty border, keeping the blob on the right."""
    y, x = divmod(int(mask.argmax()), mask.shape[1])
    start, (dx, dy), corners = (x, y), (1, 0), [(x, y)]
    while (x + dx, y + dy) != start:
        x, y = x + dx, y + dy
        ahead_right = mask[y + (dy + dx - 1) // 2, x + (dx - dy - 1) // 2]
        ahead_left = mask[y + (dy - dx - 1) // 2, x + (dx + dy - 1) // 2]
        if ahead_left or not ahead_right:
            dx, dy = (dy, -dx) if ahead_right else (-dy, dx)
            corners.append((x, y))
    return np.array(corners, float)


def _straightened(path: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas and Peucker's simplification of an open path, without its last point."""
    kept, spans = [], [(0, len(path) - 1)]
    while spans:
        first, last = spans.pop()
        (dx, dy), offsets = path[last] - path[first], path[first:last] - path[first]
        away = np.abs(offsets @ (dy, -dx))
        if away.max() > tolerance * math.hypot(dx, dy):
            middle = first + int(away.argmax())
            spans += [(middle, last), (first, middle)]
        else:
            kept.append(first)
    return path[kept]
