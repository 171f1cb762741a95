from functools import cached_property

from PIL import Image, ImageDraw

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.drawing import Colour, class_colour, font, side_by_side
from models.data.manifest import Sample
from models.data.visualizer import Visualizer
from models.tasks.detection.boxes import Truth
from models.tasks.detection.postprocess import listed

GREY = (160, 160, 160)
MAX_CAPTIONS = 40
SMALLEST_PANEL, LARGEST_PANEL = 480, 1280

Mark = tuple[list[float], str, Colour]


class BoxVisualizer(Visualizer):
    @cached_property
    def _meta(self) -> Json:
        return self.config.to_json()

    @cached_property
    def _colours(self) -> dict[str, Colour]:
        names = dict.fromkeys([*self.config.classes, *self.dataset.manifest.classes])
        return {name: class_colour(index) for index, name in enumerate(names)}

    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        return {"width": sample.main.width, "height": sample.main.height, "detections": listed(prediction, self._meta)}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        """The image at its own size with the boxes on it or, `with_label`, a reduced copy beside one with the truth."""
        picture = self.dataset.picture(sample)
        predicted = [
            (item["box"], f"{item['class']} {item['score']:.2f}", self._colours[item["class"]])
            for item in listed(prediction, self._meta)
        ]
        if not with_label:
            return _marked(picture, predicted, 1)
        truth = Truth.of(sample)
        labelled = [
            (box, name, self._colours[name]) for box, name in zip(truth.boxes.tolist(), truth.classes, strict=True)
        ]
        labelled += [(box, "ignored", GREY) for box in truth.ignore.tolist()]
        scale = min(max(*picture.size, SMALLEST_PANEL), LARGEST_PANEL) / max(picture.size)
        return side_by_side(
            {"predicted": _marked(picture, predicted, scale), "labelled": _marked(picture, labelled, scale)}
        )


def _marked(picture: Image.Image, marks: list[Mark], scale: float) -> Image.Image:
    picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    pen, letters = ImageDraw.Draw(picture), font(max(10, max(picture.size) // 64))
    for box, caption, colour in reversed(marks):  # The best detections end up on top.
        left, top, right, bottom = (value * scale for value in box)
        pen.rectangle(
            (left, top, max(left, right), max(top, bottom)), outline=colour, width=1 + max(picture.size) // 400
        )
        if len(marks) <= MAX_CAPTIONS:  # More would hide the objects.
            text = " ".join(caption.split())[-60:]
            _, _, width, height = pen.textbbox((0, 0), text, font=letters)
            x, y = max(0, min(left, picture.width - width)), max(0, top - height)
            pen.rectangle((x, y, x + width, y + height), fill=colour)
            pen.text((x, y), text, fill="black", font=letters)
    return picture
