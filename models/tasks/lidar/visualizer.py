"""Clouds from above, with x up the page and y to the left."""

from functools import cached_property

import numpy as np
from PIL import Image, ImageDraw

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.drawing import class_colour, font, side_by_side
from models.data.manifest import Sample
from models.data.visualizer import Visualizer
from models.tasks.lidar.boxes import corners
from models.tasks.lidar.clouds import in_range, read_cloud
from models.tasks.lidar.postprocess import listed

_SIDE = 800


class BevVisualizer(Visualizer):
    @cached_property
    def _meta(self) -> Json:
        return self.config.to_json()

    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        return {"detections": listed(prediction, self._meta)}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        predicted = self._view(sample, listed(prediction, self._meta))
        if not with_label:
            return predicted
        return side_by_side({"predicted": predicted, "labelled": self._view(sample, sample.label["objects"])})

    def _view(self, sample: Sample, objects: list[Json]) -> Image.Image:
        limits = self.config.spec.data.range
        low, high = np.array(limits[:3]), np.array(limits[3:])
        scale = (_SIDE - 1) / (high - low)[:2].max()

        def pixels(places: np.ndarray) -> np.ndarray:
            return ((high[:2] - places[..., :2]) * scale)[..., ::-1]

        points = read_cloud(self.dataset.path(sample.main))
        points = points[in_range(points, limits)]
        (width, height), (columns, rows) = pixels(low).astype(int) + 2, pixels(points).astype(int).T
        canvas = np.zeros((height, width), np.uint8)
        np.maximum.at(canvas, (rows, columns), (80 + 175 * (points[:, 2] - low[2]) / (high - low)[2]).astype(np.uint8))
        picture = Image.fromarray(canvas).convert("RGB")
        pen, names = (
            ImageDraw.Draw(picture),
            list(dict.fromkeys([*self.config.classes, *self.dataset.manifest.classes])),
        )
        for item in objects:
            outline, colour = pixels(corners(np.array([item["box"]])))[0], class_colour(names.index(item["class"]))
            pen.polygon(outline.flatten().tolist(), outline=colour, width=2)
            pen.line([*outline.mean(0), *outline[[0, 3]].mean(0)], colour)  # Towards its front.
            caption = " ".join(item["class"].split()) + (f" {item['score']:.2f}" if "score" in item else "")
            pen.text((outline[:, 0].max() + 3, outline[:, 1].min()), caption[-60:], colour, font(11))
        return picture
