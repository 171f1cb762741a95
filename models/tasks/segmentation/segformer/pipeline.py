from models.core.config import ModelConfig
from models.data.tiling import tiled_preprocess
from models.data.views import IMAGES_INPUT
from models.pipeline import Pipeline, Signature
from models.tasks.segmentation.dataset import MaskedImages
from models.tasks.segmentation.evaluator import MeanIoU
from models.tasks.segmentation.segformer.distiller import PixelDistiller
from models.tasks.segmentation.segformer.network import Segformer
from models.tasks.segmentation.segformer.resolve import resolve
from models.tasks.segmentation.visualizer import SegmentationVisualizer


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"mask": "Each input pixel's index into `classes`, as [batch, height, width]."},
        preprocess=tiled_preprocess(config),
        script=("models.data.pixels", "models.data.windows", "models.tasks.segmentation.postprocess"),
        min_agreement=0.999,
    )


PIPELINE = Pipeline(resolve, Segformer, MaskedImages, MeanIoU, SegmentationVisualizer, signature, PixelDistiller)
