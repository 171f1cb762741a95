"""A skeleton sequence is float32 [coordinates, frames, joints, people], in which a missing joint is all zeros.

This is copied into every bundle's predict.py.
"""

import numpy as np


def cleaned(sequence: np.ndarray) -> np.ndarray:
    """Joints that aren't finite become missing, and the empty frames at either end are cut off."""
    sequence = np.where(np.isfinite(sequence).all(0), sequence, 0).astype(np.float32)
    filled = np.flatnonzero(sequence.any((0, 2, 3)))
    return sequence[:, filled[0] : filled[-1] + 1] if len(filled) else sequence[:, :0]


def with_people(sequence: np.ndarray, people: int) -> np.ndarray:
    """The people with the most joints seen, in their order, and then empty ones."""
    seen = sequence.any(0).sum((0, 1))
    kept = np.sort(np.argsort(-seen, kind="stable")[: min(people, np.count_nonzero(seen))])
    return np.pad(sequence[..., kept], [(0, 0)] * 3 + [(0, people - len(kept))])


def with_frames(sequence: np.ndarray, frames: int, fit: str) -> np.ndarray:
    """`resample` stretches the whole sequence. `pad` keeps its speed: it takes the middle, or adds empty frames."""
    length = sequence.shape[1]
    if fit == "pad" or length == 0:
        start = max(0, length - frames) // 2
        return np.pad(sequence[:, start : start + frames], [(0, 0), (0, max(0, frames - length)), (0, 0), (0, 0)])
    times = np.linspace(0, length - 1, frames)
    before, after = sequence[:, np.floor(times).astype(int)], sequence[:, np.ceil(times).astype(int)]
    blend = before + (after - before) * (times % 1).astype(np.float32)[:, None, None]
    # A blend with a missing joint would put it halfway to the origin.
    return np.where(before.any(0) & after.any(0), blend, sequence[:, np.rint(times).astype(int)])
