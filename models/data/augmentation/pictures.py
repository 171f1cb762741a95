"""Decoded pictures, at the size that training samples them from, and their cache on the disk."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from models.core.files import atomic_write
from models.data.windows import Window

_MOST_BYTES = 8 * 2**30
_SHARE_OF_FREE_DISK = 0.25


@dataclass(frozen=True)
class Picture:
    """An image, a video's frame or a mask. Each pixel is one int32: red, green, blue and a spare byte, or a label."""

    name: str
    """Covers all that the pixels depend on, apart from the window and the size."""
    window: Window
    """What it spans, in the pixels of the sample's main image."""
    size: tuple[int, int]
    """Height and width, at least 2 each."""
    decode: Callable[[], np.ndarray] = field(compare=False, repr=False)

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]


def packed(image: Image.Image, size: tuple[int, int]) -> np.ndarray:
    """An RGB image as a picture's pixels. The filter is that of predictions."""
    return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR).convert("RGBX")).view(np.int32)[..., 0]


class PictureCache:
    """Keeps as many of the wanted pictures on the disk as there is room for, so that they are decoded once."""

    def __init__(self, cache: Path | None = None, wanted: Iterable[Picture] = ()) -> None:
        self._paths: dict[Picture, Path] = {}
        # A sample's views come one after another.
        self._decoded = lru_cache(2)(lambda picture: picture.decode())
        if cache is None:
            return
        (folder := cache / "pictures").mkdir(parents=True, exist_ok=True)
        room = min(_MOST_BYTES, _SHARE_OF_FREE_DISK * shutil.disk_usage(folder).free)
        for picture in wanted:
            if picture not in self._paths:
                if (room := room - 4 * picture.pixels) < 0:
                    break
                name = hashlib.sha256(repr(picture).encode()).hexdigest()[:40]
                self._paths[picture] = folder / name[:2] / name

    def read(self, picture: Picture) -> np.ndarray:
        """[height, width]. Of a cached one, only the rows that get used are read."""
        if (path := self._paths.get(picture)) is None:
            return self._decoded(picture)
        with suppress(OSError, ValueError):  # It is missing, or a power cut left it short.
            os.utime(path)
            return np.memmap(path, np.int32, "r", shape=picture.size)
        pixels = picture.decode()
        with suppress(OSError), atomic_write(path) as temporary:  # A cache that can't be written fails no job.
            pixels.tofile(temporary)
        return pixels
