from models.card import ModelCard
from models.data.tiling import tiled_preprocess
from models.data.views import IMAGES_INPUT
from models.pipeline import Pipeline, Signature
from models.pipelines.segformer.evaluator import MeanIoU
from models.pipelines.segformer.examples import MaskedImages
from models.pipelines.segformer.network import Segformer
from models.pipelines.segformer.presenter import DrawnMasks
from models.pipelines.segformer.resolve import resolve
from models.pipelines.segformer.teaching import SoftMasks


def signature(card: ModelCard) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"mask": "Each input pixel's index into `classes`, as [batch, height, width]."},
        preprocess=tiled_preprocess(card),
        script=("models.data.pixels", "models.data.windows", "models.pipelines.segformer.answer"),
        min_agreement=0.999,
    )


PIPELINE = Pipeline(resolve, Segformer, MaskedImages, MeanIoU, DrawnMasks, signature, SoftMasks)
