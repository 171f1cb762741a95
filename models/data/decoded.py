"""Pictures that are decoded once, and kept on the disk as plain bytes for the epochs that follow."""

import os
import shutil
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

from models.data.manifest import File

_MOST_BYTES = 8 * 2**30
_SHARE_OF_FREE_DISK = 0.25


class DecodedPictures:
    """Holds as many of the files as there is room for. An entry has exactly the pixels that decoding gives."""

    def __init__(self, cache: Path, files: Iterable[File]) -> None:
        self._folder = cache / "pixels"
        self._folder.mkdir(parents=True, exist_ok=True)
        room = min(_MOST_BYTES, _SHARE_OF_FREE_DISK * shutil.disk_usage(self._folder).free)
        self._wanted = set()
        for file in files:
            room -= 3 * file.width * file.height
            if room < 0:
                break
            self._wanted.add(file.sha256)

    def pixels(self, file: File, decode: Callable[[], Image.Image]) -> np.ndarray | None:
        """[height, width, 3], of which only the rows that are used get read. None for a file that isn't held."""
        if file.sha256 not in self._wanted:
            return None
        path = self._folder / file.sha256[:2] / file.sha256
        with suppress(OSError, ValueError):  # It is missing, or a power cut left it short.
            os.utime(path)
            return np.memmap(path, np.uint8, "r", shape=(file.height, file.width, 3))
        pixels = np.asarray(decode())
        partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
        with suppress(OSError):  # No job fails for want of a cache.
            try:
                path.parent.mkdir(exist_ok=True)
                pixels.tofile(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
        return pixels
