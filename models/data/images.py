"""The one image decoder."""

import warnings
from pathlib import Path, PurePosixPath

from PIL import Image

from models.data.pixels import to_rgb, upright

_JPEG, _NETPBM = (".jpg", ".jpeg", ".jpe", ".jfif"), (".ppm", ".pgm", ".pbm")
SUFFIXES = frozenset({*_JPEG, *_NETPBM, ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"})
# Pillow knows more formats, and hands some of them (EPS) to other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")

# The operator's limit is applied in `decode`, in place of Pillow's fixed one.
Image.MAX_IMAGE_PIXELS = None


class UnreadableImage(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def has_image_suffix(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() in SUFFIXES


def decode(path: Path, max_pixels: int | None = None) -> Image.Image:
    """Decode a whole file, turned as its EXIF orientation says, in the mode that it was saved in."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(stream, formats=_FORMATS)
            if max_pixels is None or image.width * image.height <= max_pixels:
                return upright(image)
        except Image.UnidentifiedImageError:
            raise UnreadableImage("corrupt_image", "The file is not a readable image. Replace or remove it.") from None
        except Exception as error:  # Pillow's decoders raise many types on damaged input.
            raise UnreadableImage("corrupt_image", f"The image is damaged ({error}). Replace or remove it.") from None
    size = f"{image.width}x{image.height}"
    raise UnreadableImage("image_too_large", f"At {size} it is over the limit of {max_pixels} pixels. Scale it down.")


def load_rgb(path: Path) -> Image.Image:
    return to_rgb(decode(path))
