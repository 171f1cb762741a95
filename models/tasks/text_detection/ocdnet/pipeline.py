from models.core.config import ModelConfig
from models.data.views import IMAGES_INPUT, image_preprocess
from models.pipeline import Pipeline, Signature
from models.tasks.text_detection.evaluator import Hmean
from models.tasks.text_detection.ocdnet.dataset import TextRegionDataset
from models.tasks.text_detection.ocdnet.network import TextDetector
from models.tasks.text_detection.ocdnet.resolve import resolve
from models.tasks.text_detection.visualizer import TextRegionVisualizer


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
