"""The one definition of how an image file becomes a network's input.

Training, scoring and every bundle run this same code: the exporter copies it into `predict.py`. It may therefore
import only the standard library, NumPy and Pillow. Other libraries are imported only for a file that needs them.

A deep image has more than 8 bits a channel, or signed values. Its `pixel_range` gives the values of black and white.
"""

import contextlib
import re
import warnings
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif"}
    | {".heic", ".heif", ".hif", ".ppm", ".pgm", ".pbm"}
)
# Pillow knows more formats, and hands some of them (EPS) to other programs.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_GDAL_NO_DATA = 42113
_ORIENTATION_HOLDERS = frozenset({"exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"})


class TiffPage(NamedTuple):
    width: int
    height: int
    bands: int
    colour_bands: int
    """How many of the bands make up the colour: 1 for grey, 3 for RGB and 4 for CMYK."""
    has_alpha: bool
    bits: int
    kind: str
    """As in NumPy: "u" for unsigned integers, "i" for signed ones and "f" for floats."""
    tags: Any

    @property
    def is_deep(self) -> bool:
        return (self.bits > 8 or self.kind != "u") and self.colour_bands < 4


def _head(stream: BinaryIO, size: int) -> bytes:
    stream.seek(0)
    return stream.read(size)


def tiff_pages(stream: BinaryIO) -> list[TiffPage]:
    """The layout of each page, even of a TIFF file that Pillow can't decode. A file of another format has none."""
    pages: dict[int, TiffPage] = {}
    header = _head(stream, 16)
    if not header.startswith((b"II*\0", b"MM\0*", b"II+\0")):
        return []
    header = header if header[2:3] == b"+" else header[:8]  # BigTIFF's is longer.
    offset = TiffImagePlugin.ImageFileDirectory_v2(header).next
    while offset and offset not in pages and len(pages) < 1000:
        stream.seek(offset)
        (tags := TiffImagePlugin.ImageFileDirectory_v2(header)).load(stream)
        if ExifTags.Base.ImageWidth not in tags:
            break
        pages[offset], offset = _tiff_page(tags), tags.next
    return list(pages.values())


def _tiff_page(tags: Any) -> TiffPage:
    tag = ExifTags.Base
    bands = tags.get(tag.SamplesPerPixel, 1)
    colour_bands = {2: 3, 5: 4, 6: 3, 8: 3}.get(tags.get(tag.PhotometricInterpretation), 1)
    has_alpha = bands > colour_bands and tags.get(tag.ExtraSamples, (2,))[0] != 0
    bits, kind = tags.get(tag.BitsPerSample, (1,))[0], {2: "i", 3: "f"}.get(tags.get(tag.SampleFormat, (1,))[0], "u")
    return TiffPage(tags[tag.ImageWidth], tags[tag.ImageLength], bands, colour_bands, has_alpha, bits, kind, tags)


def tiff_fault(pages: list[TiffPage]) -> tuple[str, str] | None:
    """A code and a message, if reading a TIFF file as one grey or colour image would lose some of its data."""
    if not pages:
        return None
    first, *others = pages
    full_pages = 1 + sum(
        not page.tags.get(ExifTags.Base.NewSubfileType, 0) & 0b101  # It is not marked as a thumbnail or a cut-out,
        and (2 * page.width > first.width + 1 or 2 * page.height > first.height + 1)  # nor as small as a thumbnail.
        for page in others
    )
    fix = "Save the band that matters as a grey image, or three as an RGB image."
    if full_pages > 1:
        return "extra_pages", f"It has {full_pages} pages, and a model sees one. Save each page as a file. {fix}"
    if first.bands > first.colour_bands + first.has_alpha:
        return "extra_bands", f"It has {first.bands} bands, and is not marked as plain grey or RGB. {fix}"
    if first.is_deep and first.bands > 1 and first.tags.get(ExifTags.Base.PlanarConfiguration) == 2:
        fault = f"Its bands of {first.bits} bits are stored one after another, which can't be read."
        return "unsupported_image", f"{fault} Save it with interleaved pixels."
    if first.is_deep and (first.kind, first.bits) == ("f", 16):
        return "unsupported_image", "Floats of 16 bits can't be read. Save it with 32 bits."
    if first.is_deep and first.bands == 2:
        return "extra_bands", f"It has a grey and an alpha band of {first.bits} bits. {fix}"
    return None


def open_image(stream: BinaryIO) -> Image.Image:
    """An image whose pixels are not decoded yet."""
    head = _head(stream, 40)
    if head[4:8] == b"ftyp" and not re.search(b"avi[fs]", head):
        import pi_heif

        pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        return Image.open(stream, formats=("HEIF",))
    return Image.open(stream, formats=_PILLOW_FORMATS)


def upright(image: Image.Image) -> Image.Image:
    """Turn an image as its EXIF orientation says. Damaged EXIF data does not spoil the pixels."""
    image.load()  # This turns a TIFF file. Other formats keep their orientation in EXIF or XMP data.
    if not _ORIENTATION_HOLDERS.isdisjoint(image.info):
        with contextlib.suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
    return image


def is_deep(stream: BinaryIO) -> bool:
    head = _head(stream, 1024)
    if head.startswith(b"\x89PNG"):
        return head[24:25] == bytes([16])
    if head.startswith(b"P"):  # Netpbm: the width, the height and the largest value, perhaps between comments.
        found = re.match(rb"P[2356]\s+\d+\s+\d+\s+(\d+)", re.sub(rb"#.*", b"", head))
        return found is not None and int(found[1]) > 255
    return any(page.is_deep for page in tiff_pages(stream)[:1])


def deep_values(stream: BinaryIO) -> np.ndarray:
    """A deep image's values, upright, as [height, width, grey or RGB or RGBA]. Those marked as missing are NaN."""
    page = next(iter(tiff_pages(stream)), None)
    values = _read_grey(stream, page)
    values = _read_with_opencv(stream, page) if values is None else values
    if page and page.kind == "u" and page.tags.get(ExifTags.Base.PhotometricInterpretation) == 0:  # Zero is white.
        values = ~values
    if page and _GDAL_NO_DATA in page.tags:
        values = np.where(values == float(page.tags[_GDAL_NO_DATA]), np.float32("nan"), values)
    return np.atleast_3d(values)


def _read_grey(stream: BinaryIO, page: TiffPage | None) -> np.ndarray | None:
    """None where Pillow fails: it keeps 8 bits of a colour, and swaps the bytes of compressed big-endian numbers."""
    if page and page.tags.prefix == b"MM" and page.tags.get(ExifTags.Base.Compression, 1) != 1 and page.kind != "u":
        return None
    with contextlib.suppress(Image.UnidentifiedImageError):
        if len((image := open_image(stream)).getbands()) == 1:
            values = np.asarray(upright(image))
            return values.astype(f"{page.kind}{-(-page.bits // 8)}") if page else values
    return None


def _read_with_opencv(stream: BinaryIO, page: TiffPage | None) -> np.ndarray:
    import cv2

    values = cv2.imdecode(np.frombuffer(_head(stream, -1), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ValueError("its pixels can't be decoded")
    values = values[..., [2, 1, 0, 3][: values.shape[2]]] if values.ndim == 3 else values
    if page:  # OpenCV turns only TIFF files upright.
        return values
    with contextlib.suppress(Exception):
        orientation = open_image(stream).getexif().get(ExifTags.Base.Orientation, 1)
        values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
        return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
    return values


def to_8_bits(values: np.ndarray, pixel_range: tuple[float, float]) -> Image.Image:
    """`deep_values` as an image. What lies beyond the range is black or white, and NaN is black."""
    black, white = pixel_range
    with np.errstate(over="ignore", invalid="ignore"):
        levels = (values.astype(np.result_type(values, np.float32)) - black) * (255 / (white - black))
    if values.shape[2] == 4:  # Alpha spans its whole type, whatever the range of the colours is.
        levels[..., 3] = values[..., 3] * (255 / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max))
    levels = np.rint(np.nan_to_num(levels).clip(0, 255)).astype(np.uint8)
    return Image.fromarray(levels[..., 0] if values.shape[2] == 1 else levels)


def _range_by_type(values: np.ndarray) -> tuple[float, float]:
    """For a dataset or model that has no range: that of 16 bits, or for floats the first usual one that fits."""
    fitting = (top for top in (1, 255) if values.dtype.kind == "f" and np.nan_to_num(values).max() <= top)
    return 0, next(fitting, 65535)


def to_rgb(image: Image.Image) -> Image.Image:
    """8-bit RGB from any mode. Transparency is laid over white."""
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)[..., None]
        image = to_8_bits(values, _range_by_type(values))
    elif image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def read_rgb(path: Path, pixel_range: tuple[float, float] | None) -> Image.Image:
    """Without a range, a deep image is what Pillow makes of it, as datasets and models without one have always seen."""
    with path.open("rb") as stream:
        try:
            if not (pixel_range and is_deep(stream)):
                return to_rgb(upright(open_image(stream)))
        except Image.UnidentifiedImageError:
            if not is_deep(stream):
                raise
        values = deep_values(stream)
    return to_rgb(to_8_bits(values, pixel_range or _range_by_type(values)))


def alpha_fault(image: Image.Image) -> tuple[str, str] | None:
    """A code and a message, if the alpha channel is a band of data. In a cut-out, most pixels are opaque or clear."""
    if image.mode not in ("RGBA", "LA"):
        return None
    counts = np.array(image.getchannel("A").histogram()) / (image.width * image.height)
    clear, partly, opaque = counts[0], counts[1:250].sum(), counts[250:].sum()
    is_cut_out = partly < (0.5 if clear > 0.01 else 0.1) and opaque > partly / 50
    if is_cut_out or counts[128:].max() == 1:  # One value all over only fades the image.
        return None
    if clear > 0 and len(image.convert("RGB").getcolors(1) or ()) == 1:  # Alpha draws a shape in one colour.
        return None
    fault = "Its alpha channel holds data, or hides most of the image, and a model sees only three channels."
    return "data_in_alpha", f"{fault} Save the three that matter as RGB, or lay it over a background."


def open_rgb(path: Path, preprocess: dict[str, Any]) -> Image.Image:
    """For predict.py, whose files no dataset check has seen. `preprocess` is from the model's metadata."""
    with path.open("rb") as stream, contextlib.suppress(Image.UnidentifiedImageError):
        fault = tiff_fault(tiff_pages(stream))
        if fault and is_deep(stream) and fault[0] != "extra_pages":  # Its decoder would give garbage.
            raise ValueError(fault[1])
        if fault := fault or alpha_fault(open_image(stream)):  # A stored model may have been trained on such files.
            warnings.warn(f"{path}: {fault[1]}", stacklevel=1)
    return read_rgb(path, preprocess.get("pixel_range"))


def as_input(
    image: Image.Image, preprocess: dict[str, Any], window: tuple[int, int, int, int] | None = None
) -> np.ndarray:
    """For predict.py: an image, or a window of it, at the network's size. A graph that resizes gets all of it."""
    if preprocess.get("resized_in_graph"):
        return unresized(image)
    return stretch(image.crop(window) if window else image, preprocess["height"], preprocess["width"])


def unresized(image: Image.Image, *_size: int) -> np.ndarray:
    """In place of `stretch`, for a graph that does its own padding and resizing."""
    return np.asarray(image).transpose(2, 0, 1)


def stretch(image: Image.Image, height: int, width: int) -> np.ndarray:
    """An RGB image as uint8 [3, height, width], resized with Pillow's antialiased bilinear filter."""
    return np.asarray(image.resize((width, height), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
