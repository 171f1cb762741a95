"""Decoded pictures, at the size that training samples them from, and their cache on the disk."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from models.core.cache_entries import Room, entry_path
from models.core.files import atomic_write
from models.data.windows import Window

NO_ALIASED_LUMA = 255
"""The fourth byte of every pixel of a picture that was packed without aliasing."""
_MOST_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Picture:
    """An image, a video's frame or a mask. Each pixel is one int32: the four bytes of `packed`, or a label."""

    name: str
    """All that the pixels depend on, apart from the window and the size, with their file's or manifest's hash."""
    window: Window
    """What it spans, in the pixels of the sample's main image."""
    size: tuple[int, int]
    """Height and width, at least 2 each."""
    decode: Callable[[], np.ndarray] = field(compare=False, repr=False)

    @property
    def pixels(self) -> int:
        return self.size[0] * self.size[1]


def packed(image: Image.Image, size: tuple[int, int], aliasing: bool) -> np.ndarray:
    """An RGB image as a picture's pixels. Red, green and blue are antialiased, as for predictions.

    With `aliasing`, the fourth byte is the brightness (luma) that a resize without antialiasing gives. Photographs have
    little fine detail in their colour, so one picture can then stand for both ways of resizing.
    """
    pixels = np.array(image.resize(size[::-1], Image.Resampling.BILINEAR).convert("RGBX"))
    pixels[..., 3] = NO_ALIASED_LUMA
    if aliasing:
        # Unlike `resize`, `transform` reads only the four nearest pixels, as OpenCV's INTER_LINEAR does.
        sampled = image.transform(size[::-1], Image.Transform.EXTENT, (0, 0, *image.size), Image.Resampling.BILINEAR)
        pixels[..., 3] = np.minimum(np.asarray(sampled.convert("L")), NO_ALIASED_LUMA - 1)
    return pixels.view(np.int32)[..., 0]


class PictureCache:
    """Keeps as many of the wanted pictures on the disk as there is room for, so that they are decoded once."""

    def __init__(self, cache: Path | None = None, wanted: Iterable[Picture] = (), room: Room | None = None) -> None:
        self._folder = (cache or Path()) / "pictures"
        self.kept: set[int] = set()
        """The `hash` of each picture that has room, which takes far less memory than the picture."""
        # A sample's views come one after another.
        self._decoded = lru_cache(2)(lambda picture: picture.decode())
        total = 0
        for picture in wanted:
            if hash(picture) not in self.kept:
                total += 4 * picture.pixels
                if total > _MOST_BYTES or (room and not room.take(4 * picture.pixels)):
                    break
                self.kept.add(hash(picture))

    def has(self, picture: Picture) -> bool:
        """Whether it can be read without its file."""
        return hash(picture) in self.kept and entry_path(self._folder, repr(picture)).exists()

    def read(self, picture: Picture) -> np.ndarray:
        """[height, width]. Of a cached one, only the rows that get used are read."""
        if hash(picture) not in self.kept:
            return self._decoded(picture)
        path = entry_path(self._folder, repr(picture))
        with suppress(OSError, ValueError):  # It is missing, or a power cut left it short.
            os.utime(path)
            return np.memmap(path, np.int32, "r", shape=picture.size)
        pixels = picture.decode()
        with suppress(OSError), atomic_write(path) as temporary:  # A cache that can't be written fails no job.
            pixels.tofile(temporary)
        return pixels
