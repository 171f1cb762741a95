"""A perceptual hash, which is an image at 8x8 pixels, and a search for the images whose hashes are nearly equal."""

import base64
from collections.abc import Sequence

import numpy as np
from PIL import Image

_SIDE = 8
_SORTINGS, _BITS, _NEIGHBOURS = 6, 48, 2
_AT_ONCE = 1024
"""The thumbnails that are copied at a time, since a copy of all takes more memory than their samples do."""
_FLAT = 0.5
"""In grey levels. A thumbnail that varies by less shows nothing, and so is like no other."""


def thumbnail(image: Image.Image) -> str:
    """Of an 8-bit image, in base64. Each pixel is the mean of at most 16x16 of the image's, so size costs nothing."""
    step = max(1, min(16, min(image.size) // _SIDE))
    if image.size != (size := (_SIDE * step, _SIDE * step)):
        image = image.resize(size, Image.Resampling.NEAREST)
    if image.mode != "RGB":
        # Pillow warns when a palette with transparency goes straight to RGB.
        image = image.convert("RGBA").convert("RGB")
    return base64.b64encode(image.reduce(step).tobytes()).decode()


def pixels_of(thumbnails: Sequence[str]) -> np.ndarray:
    """As uint8 [N, 8, 8, 3]."""
    return np.frombuffer(base64.b64decode("".join(thumbnails)), np.uint8).reshape(-1, _SIDE, _SIDE, 3)


def normalised(pixels: np.ndarray) -> np.ndarray:
    """Each thumbnail with a mean of 0 and a length of 1, so that brightness and contrast don't count. 0 if flat."""
    patterns = pixels.astype(np.float32)
    patterns -= np.einsum("nyxc->nc", patterns)[:, None, None] / _SIDE**2
    lengths = np.sqrt(np.einsum("nyxc,nyxc->n", patterns, patterns))
    lengths[lengths < _FLAT * _SIDE * 3**0.5] = np.inf
    patterns /= lengths[:, None, None, None]
    return patterns


def turned_alike(patterns: np.ndarray) -> np.ndarray:
    """Mirror and turn each in place so that it brightens to the right most, and then downwards. Turned copies agree."""
    ramp = np.linspace(-1, 1, _SIDE, dtype=np.float32)
    for start in range(0, len(patterns), _AT_ONCE):
        some = patterns[start : start + _AT_ONCE]
        down, right = np.einsum("nyxc,y->n", some, ramp), np.einsum("nyxc,x->n", some, ramp)
        some[down < 0] = some[down < 0, ::-1]
        some[right < 0] = some[right < 0, :, ::-1]
        some[abs(down) > abs(right)] = some[abs(down) > abs(right)].transpose(0, 2, 1, 3)
    return patterns


def correlations(patterns: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each normalised thumbnail with the one in the same place."""
    return np.einsum("nyxc,nyxc->n", patterns, others)


def colour_changes(pixels: np.ndarray, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of indices, the change of mean brightness, and that of mean colour which is left without it."""
    one, other = (np.einsum("nyxc->nc", pixels, dtype=np.float32) / _SIDE**2)[pairs.T]
    grey, other_grey = one.mean(1, keepdims=True), other.mean(1, keepdims=True)
    shifted, scaled = one + other_grey - grey, one * other_grey / np.maximum(grey, 1)
    return abs(other_grey - grey)[:, 0], np.minimum(abs(shifted - other).max(1), abs(scaled - other).max(1))


def distinct(pairs: np.ndarray) -> np.ndarray:
    """Each pair of indices [M, 2] once, the smaller first."""
    return np.stack(np.divmod(np.unique(pairs.min(1) * 2**32 + pairs.max(1)), 2**32), 1)


def similar_pairs(patterns: np.ndarray, least: float) -> np.ndarray:
    """The indices [M, 2] of normalised thumbnails that correlate by `least` or more.

    Only neighbours are compared, after sorting by the signs of random projections, which similar vectors mostly share
    (Charikar, 2002, "Similarity estimation techniques from rounding algorithms").
    """
    vectors, rng, pairs = patterns.reshape(len(patterns), -1), np.random.default_rng(0), []
    for _ in range(_SORTINGS):
        projected = vectors @ rng.standard_normal((vectors.shape[1], _BITS), np.float32)
        order = np.lexsort(np.packbits(projected > projected.mean(0), axis=1).T)
        for start in range(0, len(order), _AT_ONCE):
            ordered = patterns[some := order[start : start + _AT_ONCE + _NEIGHBOURS]]
            for gap in range(1, _NEIGHBOURS + 1):
                places = np.flatnonzero(correlations(ordered[:-gap], ordered[gap:]) >= least)
                pairs.append(np.stack([some[places], some[places + gap]], 1))
    return distinct(np.concatenate(pairs))
