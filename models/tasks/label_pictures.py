"""A small picture of a sample with its label drawn, for every task. It does not import torch."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from models.data.drawing import Colour, class_colour, font
from models.data.images import decode, load_rgb
from models.data.manifest import File, Sample
from models.tasks.lidar.boxes import corners
from models.tasks.lidar.clouds import read_cloud
from models.tasks.segmentation.masks import IGNORED, class_map, values
from models.tasks.video_classification.decoding import read_frames

SIDE = 360
_GAP = 4
_TAG_HEIGHT = 19
_MOST_TAGS = 24
_DARK: Colour = (24, 28, 30)
_GREY: Colour = (170, 170, 170)


class Painter:
    def __init__(self, task: str, classes: list[str], locate: Callable[[File], Path]) -> None:
        self._index = {name: index for index, name in enumerate(classes)}
        self._locate = locate
        self._paint = {
            "detection": self._boxes,
            "segmentation": self._mask,
            "text_detection": self._outlines,
            "inspection": self._pair,
            "video_classification": self._frames,
            "skeleton": self._joints,
            "lidar": self._cloud,
        }.get(task, self._plain)

    def draw(self, sample: Sample) -> Image.Image:
        picture, label = self._paint(sample), sample.label or {}
        if "class" in label:
            return _above(picture, {label["class"]: self._colour(label["class"])})
        return _above(picture, {label["text"]: (255, 255, 255)}) if "text" in label else picture

    def _colour(self, name: str) -> Colour:
        return class_colour(self._index[name]) if name in self._index else _GREY  # An identity that train lacks.

    def _image(self, file: File, side: int = SIDE) -> Image.Image:
        return _fitted(load_rgb(self._locate(file)), side)

    def _plain(self, sample: Sample) -> Image.Image:
        return self._image(sample.main)

    def _boxes(self, sample: Sample) -> Image.Image:
        picture, label = self._plain(sample), sample.label or {}
        pen, scale = ImageDraw.Draw(picture), np.tile(_scale(picture, sample.main), 2)
        for box in label.get("ignore", ()):
            pen.rectangle((scale * box).tolist(), outline=_GREY)
        boxes = [(item["class"], (scale * item["box"]).tolist()) for item in label.get("objects", ())]
        for name, box in boxes:
            pen.rectangle(box, outline=self._colour(name), width=2)
        # In a crowd, names would hide the picture, so each class is named once.
        for name, box in boxes if len(boxes) <= _MOST_TAGS else dict(boxes).items():
            _tag(picture, box[0], box[1] - _TAG_HEIGHT, name, self._colour(name))
        return picture

    def _mask(self, sample: Sample) -> Image.Image:
        picture = self._plain(sample)
        if sample.label is None:
            return picture
        mask = decode(self._locate(sample.files["mask"])).resize(picture.size, Image.Resampling.NEAREST)
        classes = class_map(values(mask, sample.label["encoding"]), sample.label, self._index)
        pixels, known = np.array(picture), classes != IGNORED
        palette = np.array([class_colour(index) for index in range(len(self._index))], np.uint8)
        pixels[known] = pixels[known] // 2 + palette[classes[known]] // 2
        return _above(Image.fromarray(pixels), {name: self._colour(name) for name in sample.label["pixels"]})

    def _outlines(self, sample: Sample) -> Image.Image:
        picture = self._plain(sample)
        pen, scale = ImageDraw.Draw(picture), _scale(picture, sample.main)
        for region in (sample.label or {}).get("regions", ()):
            points = scale * [*region["points"], region["points"][0]]
            pen.line(points.ravel().tolist(), _GREY if region["ignore"] else class_colour(0), 2)
        return picture

    def _pair(self, sample: Sample) -> Image.Image:
        """The part and its golden image, under the first light."""
        sides: dict[str, File] = {}
        for role, file in sample.files.items():
            sides.setdefault(role.partition(":")[0], file)
        panels = [self._image(file, SIDE // 2) for file in sides.values()]
        for side, panel in zip(sides, panels, strict=True):
            _tag(panel, 0, 0, side, _GREY)
        return _grid(panels)

    def _frames(self, sample: Sample) -> Image.Image:
        stills = [file for role, file in sample.files.items() if role.startswith("rgb/")] or [*sample.files.values()]
        count = sample.main.frames if "video" in sample.files else len(stills)
        indices = sorted({(count - 1) * step // 3 for step in range(4)})
        if "video" in sample.files:
            frames = read_frames(self._locate(sample.main), indices, count)
            return _grid([_fitted(frame, SIDE // 2) for _, frame in frames])
        return _grid([self._image(stills[index], SIDE // 2) for index in indices])

    def _joints(self, sample: Sample) -> Image.Image:
        """Each joint's path, ending in a dot. Which joints have a bone between them is a model's setting."""
        sequence = np.load(self._locate(sample.main))
        places, seen = np.moveaxis(sequence[:2], 0, -1), sequence.any(0)
        picture, pixels = Image.new("RGB", (SIDE, SIDE), _DARK), _projection(places[seen])
        pen = ImageDraw.Draw(picture)
        for joint, person in np.argwhere(seen.any(0)):
            path, colour = pixels(places[seen[:, joint, person], joint, person]), class_colour(int(person))
            pen.line(path.ravel().tolist(), tuple(part // 2 for part in colour))
            pen.circle(path[-1].tolist(), 3, colour)
        return picture

    def _cloud(self, sample: Sample) -> Image.Image:
        """From above, with x up the page and y to the left."""
        points, objects = -read_cloud(self._locate(sample.main))[:, 1::-1], (sample.label or {}).get("objects", [])
        outlines = -corners(np.array([item["box"] for item in objects]).reshape(-1, 7))[..., ::-1]
        # A few far returns would shrink everything else to a speck.
        pixels = _projection(np.concatenate([np.percentile(points, [1, 99], axis=0), *outlines]))
        spots, canvas = pixels(points), np.full((SIDE, SIDE, 3), _DARK, np.uint8)
        columns, rows = spots[((spots >= 0) & (spots < SIDE)).all(1)].astype(int).T
        canvas[rows, columns] = _GREY
        picture = Image.fromarray(canvas)
        for item, outline in zip(objects, outlines, strict=True):
            ImageDraw.Draw(picture).polygon(pixels(outline).ravel().tolist(), None, self._colour(item["class"]), 2)
        return _above(picture, {item["class"]: self._colour(item["class"]) for item in objects})


def _fitted(image: Image.Image, side: int) -> Image.Image:
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=2)


def _scale(picture: Image.Image, file: File) -> np.ndarray:
    return np.array([picture.width / file.width, picture.height / file.height])


def _projection(places: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From coordinates to pixels, such that `places` [N, 2] fill the middle of a square picture."""
    low, high = places.min(0), places.max(0)
    scale = 0.9 * SIDE / max(float((high - low).max()), 1e-6)
    return lambda points: (points - (low + high) / 2) * scale + SIDE / 2


def _grid(panels: list[Image.Image]) -> Image.Image:
    width, height = (max(panel.size[axis] for panel in panels) + _GAP for axis in (0, 1))
    canvas = Image.new("RGB", (min(2, len(panels)) * width - _GAP, -(-len(panels) // 2) * height - _GAP), _DARK)
    for number, panel in enumerate(panels):
        canvas.paste(panel, (number % 2 * width, number // 2 * height))
    return canvas


def _above(picture: Image.Image, names: Mapping[str, Colour]) -> Image.Image:
    """The picture above its legend."""
    if not names:
        return picture
    width, placed, x, y = max(picture.width, SIDE // 2), [], _GAP, picture.height + _GAP
    for name in list(names)[:_MOST_TAGS]:
        if x > _GAP and x + _tag_width(name) > width:
            x, y = _GAP, y + _TAG_HEIGHT + _GAP
        placed.append((x, y, name))
        x += _tag_width(name) + _GAP
    canvas = Image.new("RGB", (width, y + _TAG_HEIGHT + _GAP), _DARK)
    canvas.paste(picture, ((width - picture.width) // 2, 0))
    for x, y, name in placed:
        _tag(canvas, x, y, name, names[name])
    return canvas


def _shortened(name: str) -> str:
    name = " ".join(name.split())
    return name if len(name) <= 40 else f"{name[:37]}..."


def _tag_width(name: str) -> int:
    return round(font(14).getlength(_shortened(name))) + 2 * _GAP


def _tag(picture: Image.Image, x: float, y: float, name: str, colour: Colour) -> None:
    pen, width = ImageDraw.Draw(picture), _tag_width(name)
    x, y = max(0, min(x, picture.width - width)), max(0, y)
    pen.rectangle((x, y, x + width - 1, y + _TAG_HEIGHT - 1), colour)
    is_light = np.dot(colour, (0.3, 0.59, 0.11)) > 120
    pen.text((x + _GAP, y + 1), _shortened(name), "black" if is_light else "white", font(14))
