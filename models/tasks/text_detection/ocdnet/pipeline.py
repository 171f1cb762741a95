import numpy as np
from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.drawing import side_by_side
from models.data.manifest import Sample
from models.data.views import IMAGES_INPUT, image_preprocess
from models.data.visualizer import Visualizer
from models.pipeline import Pipeline, Signature
from models.tasks.text_detection.evaluator import Hmean
from models.tasks.text_detection.formats import TEXT
from models.tasks.text_detection.ocdnet.dataset import TextRegionDataset
from models.tasks.text_detection.ocdnet.network import TextDetector
from models.tasks.text_detection.ocdnet.resolve import resolve
from models.tasks.text_detection.postprocess import detections

_LONGEST_SIDE = 1280
_PREDICTED, _LABELLED, _IGNORED = (230, 30, 60), (0, 160, 60), (130, 130, 130)


class TextRegionVisualizer(Visualizer):
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        threshold = self.config.thresholds.get(TEXT, self.config.spec.model.score_threshold)
        return {"detections": detections(prediction, threshold)}

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        found = [(each["polygon"], _PREDICTED) for each in self.describe(sample, prediction)["detections"]]
        predicted = self._outlined(sample, found)
        if not with_label:
            return predicted
        truth = [(each["points"], _IGNORED if each["ignore"] else _LABELLED) for each in sample.label["regions"]]
        return side_by_side({"predicted": predicted, "labelled": self._outlined(sample, truth)})

    def _outlined(self, sample: Sample, outlines: list[tuple[list[list[float]], tuple[int, int, int]]]) -> Image.Image:
        image = self.dataset.picture(sample)
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        scale, draw = np.divide(image.size, (sample.main.width, sample.main.height)), ImageDraw.Draw(image)
        for points, colour in outlines:
            draw.line((np.array([*points, points[0]]) * scale).ravel().tolist(), colour, 2)
        return image


def signature(config: ModelConfig) -> Signature:
    meaning = (
        "The probability that a pixel is in the core of a text, as [batch, 1, height, width]. Each blob above "
        "spec.model.map_threshold is a text once it is grown, as predict.py shows."
    )
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"text_map": meaning},
        preprocess=image_preprocess(config),
        script=("models.data.pixels", "models.tasks.text_detection.shapes", "models.tasks.text_detection.postprocess"),
    )


PIPELINE = Pipeline(resolve, TextDetector, TextRegionDataset, Hmean, TextRegionVisualizer, signature)
