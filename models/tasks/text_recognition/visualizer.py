from PIL import Image

from models.core.contract import Json
from models.data.dataset import Arrays
from models.data.drawing import captioned
from models.data.manifest import Sample
from models.data.visualizer import DrawContext, Visualizer
from models.tasks.text_recognition.postprocess import decode_text


def draw_label(sample: Sample, context: DrawContext) -> Image.Image:
    return captioned(context.image(sample.main), [sample.label["text"]] if sample.label else [])


class TextVisualizer(Visualizer):
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        truth = {"label": sample.label["text"]} if sample.label else {}
        return decode_text(prediction, self.config.classes, self.config.spec.model.decoder) | truth

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        answer = self.describe(sample, prediction)
        lines = [f"predicted: {answer['text']} ({answer['score']:.2f})"]
        if with_label:
            lines.append(f"labelled: {answer['label']}")
        return captioned(self.draw_with(sample, None), lines)
