"""The one definition of how an image file becomes a network's input.

Training, scoring and every bundle run this same code: the exporter copies it into `predict.py`. It may therefore
import only the standard library, NumPy and Pillow.
"""

import contextlib
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def upright(image: Image.Image) -> Image.Image:
    """Turn an image as its EXIF orientation says. Damaged EXIF data does not spoil the pixels."""
    image.load()
    with contextlib.suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB from any mode. Deep images are scaled rather than clipped, and transparency is laid over white."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        white = 65535 if image.mode != "F" else next((top for top in (1, 255) if values.max() <= top), 65535)
        image = Image.fromarray(np.clip(np.rint(values * (255 / white)), 0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def open_rgb(path: Path) -> Image.Image:
    return to_rgb(upright(Image.open(path)))


def stretch(image: Image.Image, height: int, width: int) -> np.ndarray:
    """An RGB image as uint8 [3, height, width], resized with Pillow's antialiased bilinear filter."""
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
