"""The drawing primitives that all tasks share: outlines, masks, legends, captions and grids."""

import colorsys
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]
BACKGROUND: Colour = (24, 28, 30)
GREY: Colour = (170, 170, 170)
_GOLDEN_RATIO = 0.618034
_GAP, _LINE_HEIGHT, _FONT_SIZE = 4, 22, 14
_MOST_TAGS = 30


class Shape(NamedTuple):
    """A polygon to outline. `points` are [corners, 2], as x and y. Without a `name` it gets no tag."""

    points: ArrayLike
    colour: Colour
    name: str = ""
    score: float | None = None


def box_corners(box: Sequence[float]) -> list[tuple[float, float]]:
    left, top, right, bottom = box
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def class_colour(index: int) -> Colour:
    """A colour for each class index, far in hue from those of its neighbours."""
    red, green, blue = colorsys.hsv_to_rgb(index * _GOLDEN_RATIO % 1, 0.75, 1.0 - 0.2 * (index // 8 % 3))
    return round(255 * red), round(255 * green), round(255 * blue)


def fitted(image: Image.Image, side: int) -> Image.Image:
    """A copy of the image whose longer side is `side` pixels."""
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)


def projection(points: np.ndarray, side: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from coordinates to pixels, under which `points` [N, 2] nearly fill a square picture."""
    low, high = points.min(0), points.max(0)
    scale = 0.9 * side / max(float((high - low).max()), 1e-6)
    return lambda coordinates: (coordinates - (low + high) / 2) * scale + side / 2


def draw_shapes(picture: Image.Image, shapes: Sequence[Shape], scale: float = 1) -> Image.Image:
    """Draw on the picture, and return it. The shapes' points are multiplied by `scale`. The first end up on top."""
    pen, side = ImageDraw.Draw(picture), max(picture.size)
    for shape in reversed(shapes):
        points = (scale * np.asarray(shape.points)).round().ravel().tolist()
        pen.line(points + points[:2], shape.colour, max(2, side // 400))
    named = [shape for shape in reversed(shapes) if shape.name]
    if len(named) > _MOST_TAGS:  # So many tags would hide the objects, so each name is shown once.
        named = list({shape.name: shape for shape in named}.values())
    size = 10 + side // 96
    for shape in named:
        text = _shortened(shape.name) + ("" if shape.score is None else f" {shape.score:.2f}")
        left, top = scale * np.min(shape.points, axis=0)
        _tag(picture, left, top - size - _GAP, text, shape.colour, size)
    return picture


def tinted(picture: Image.Image, mask: np.ndarray, colours: Sequence[Colour]) -> Image.Image:
    """Blend each pixel with the colour that `mask` gives the index of. A negative index leaves a pixel alone."""
    tints = Image.fromarray(np.array([*colours, BACKGROUND], np.uint8)[mask])
    return Image.composite(Image.blend(picture, tints, 0.55), picture, Image.fromarray(mask >= 0))


def with_legend(picture: Image.Image, colours: Mapping[str, Colour]) -> Image.Image:
    """The picture above rows of tags, each a name on its colour."""
    if not colours:
        return picture
    width, tags, x, y = max(picture.width, 180), [], _GAP, picture.height + _GAP
    for name, colour in list(colours.items())[:_MOST_TAGS]:
        text = _shortened(name)
        if x > _GAP and x + _tag_width(text) > width:
            x, y = _GAP, y + _LINE_HEIGHT
        tags.append((x, y, text, colour))
        x += _tag_width(text) + _GAP
    canvas = _extended(picture, width, y + _LINE_HEIGHT)
    for tag in tags:
        _tag(canvas, *tag)
    return canvas


def captioned(picture: Image.Image, lines: Sequence[str]) -> Image.Image:
    """The picture above lines of text."""
    canvas = _extended(picture, max(picture.width, 320), picture.height + _LINE_HEIGHT * len(lines))
    for row, line in enumerate(lines):
        _write(canvas, 0, picture.height + _LINE_HEIGHT * row, line)
    return canvas


def grid(panels: Sequence[tuple[str, Image.Image]], columns: int) -> Image.Image:
    """Pictures in rows, each under its title."""
    width = max(panel.width for _, panel in panels) + _GAP
    height = max(panel.height for _, panel in panels) + _LINE_HEIGHT
    size = min(columns, len(panels)) * width - _GAP, math.ceil(len(panels) / columns) * height
    canvas = Image.new("RGB", size, BACKGROUND)
    for number, (title, panel) in enumerate(panels):
        x, y = number % columns * width, number // columns * height
        _write(canvas, x, y, title)
        canvas.paste(panel, (x, y + _LINE_HEIGHT))
    return canvas


def _extended(picture: Image.Image, width: int, height: int) -> Image.Image:
    canvas = Image.new("RGB", (width, height), BACKGROUND)
    canvas.paste(picture, ((width - picture.width) // 2, 0))
    return canvas


def _write(picture: Image.Image, x: int, y: int, text: str) -> None:
    ImageDraw.Draw(picture).text((x + _GAP, y + 3), _shortened(text, 200), "white", _font(_FONT_SIZE))


def _tag(picture: Image.Image, x: float, y: float, text: str, colour: Colour, size: int = _FONT_SIZE) -> None:
    """Text on a coloured rectangle, which is moved if it would stick out of the picture."""
    pen, width = ImageDraw.Draw(picture), _tag_width(text, size)
    x, y = max(0, min(x, picture.width - width)), max(0, y)
    pen.rectangle((x, y, x + width - 1, y + size + _GAP), colour)
    is_light = np.dot(colour, (0.3, 0.59, 0.11)) > 120
    pen.text((x + _GAP, y + 1), text, "black" if is_light else "white", _font(size))


def _tag_width(text: str, size: int = _FONT_SIZE) -> int:
    return round(_font(size).getlength(text)) + 2 * _GAP


def _shortened(text: str, most: int = 40) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else f"{text[: most - 3]}..."


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """DejaVu Sans where the system has it, since Pillow's own font has few characters beyond ASCII."""
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return ImageFont.load_default(size)
