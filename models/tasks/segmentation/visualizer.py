import io

import numpy as np
from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Arrays, Dataset
from models.data.drawing import class_colour, font, side_by_side
from models.data.manifest import Sample
from models.data.visualizer import Visualizer
from models.tasks.segmentation.evaluator import all_classes
from models.tasks.segmentation.masks import IGNORED, class_map, stored_values
from models.tasks.segmentation.postprocess import mask_image, nearest, summary

SMALLEST_PANEL, LARGEST_PANEL = 400, 1024
MOST_IN_KEY = 30
_KEY_WIDTH, _KEY_HEIGHT = 160, 20
_TINT = 0.55


class SegmentationVisualizer(Visualizer):
    def __init__(self, config: ModelConfig, dataset: Dataset) -> None:
        super().__init__(config, dataset)
        self._meta = config.to_json()
        self._index = all_classes(config, dataset)
        colours = [config.details["colours"].get(name) or class_colour(index) for name, index in self._index.items()]
        self._colours = np.array([*colours, (0, 0, 0)], np.uint8)  # The last is that of IGNORED.

    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        return summary(prediction["mask"], self.config.classes) | {"mask": f"{sample.key}.png"}

    def attachments(self, sample: Sample, prediction: Arrays) -> dict[str, bytes]:
        mask_image(prediction["mask"], self._meta).save(written := io.BytesIO(), "PNG")
        return {"masks": written.getvalue()}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        """The tinted image at its own size or, `with_label`, a copy beside the truth and the mistakes, over a key."""
        picture, predicted = self.dataset.picture(sample), prediction["mask"]
        if not with_label:
            return self._tinted(picture, predicted)
        scale = min(max(*picture.size, SMALLEST_PANEL), LARGEST_PANEL) / max(picture.size)
        picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
        shown = np.ix_(nearest(sample.main.height, picture.height), nearest(sample.main.width, picture.width))
        truth = class_map(stored_values(self.dataset, sample)[shown], sample.label, self._index)
        predicted = predicted[shown]
        wrong = Image.fromarray((predicted != truth) & (truth != IGNORED))
        panels = {
            "predicted": self._tinted(picture, predicted),
            "labelled": self._tinted(picture, truth),
            "wrong": Image.composite(Image.new("RGB", picture.size, "red"), picture.convert("L").convert("RGB"), wrong),
        }
        counts = np.bincount(np.concatenate([predicted.ravel(), truth[truth != IGNORED]]))
        return self._keyed(side_by_side(panels), [index for index in np.argsort(-counts) if counts[index]])

    def _tinted(self, picture: Image.Image, mask: np.ndarray) -> Image.Image:
        return Image.blend(picture, Image.fromarray(self._colours[mask]), _TINT)

    def _keyed(self, picture: Image.Image, indices: list[int]) -> Image.Image:
        indices, names, columns = indices[:MOST_IN_KEY], list(self._index), max(1, picture.width // _KEY_WIDTH)
        rows = -(-len(indices) // columns)
        canvas = Image.new("RGB", (picture.width, picture.height + rows * _KEY_HEIGHT + 8), "white")
        canvas.paste(picture)
        pen = ImageDraw.Draw(canvas)
        for place, index in enumerate(indices):
            x, y = place % columns * _KEY_WIDTH + 4, picture.height + 6 + place // columns * _KEY_HEIGHT
            pen.rectangle((x, y, x + 14, y + 14), fill=tuple(self._colours[index].tolist()), outline="black")
            pen.text((x + 20, y), " ".join(names[index].split())[:18], fill="black", font=font(13))
        return canvas
