from models.core.config import ModelConfig
from models.core.errors import JobError
from models.data.dataset import Dataset
from models.nets.backbones import fit_size
from models.pipeline import Pipeline, Signature
from models.tasks.detection.mal.dataset import BoxCropDataset, preprocess, single_boxes
from models.tasks.detection.mal.evaluator import MaskIoU
from models.tasks.detection.mal.network import AutoLabeler
from models.tasks.detection.mal.visualizer import MaskVisualizer


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    if not any(map(single_boxes, dataset.split("train"))):
        message = "Masks are learnt from boxes, but the train split has none (crowds don't count). Add some."
        raise JobError("no_boxes", message)
    return config.with_settings(
        data={"image_size": fit_size(config.spec.model.backbone, config.spec.data.image_size, True)}
    )


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs={
            "images": "A crop for each box, in RGB from 0 to 255, as [batch, 3, height, width]. It reaches out on each "
            "side by `margin` times the box's size, rounded outwards to whole pixels and cut at the image's edge.",
            "boxes": "Each box's x1, y1, x2, y2 in its crop, from 0 to 1, as [batch, 4].",
        },
        outputs={
            "masks": "The probability of the object over the whole crop, as [batch, height / 4, width / 4]. Resize it "
            "bilinearly to the crop, and keep what is in the box and reaches `mask_threshold`."
        },
        preprocess=preprocess(config),
        postprocess="models.tasks.detection.mal.postprocess",
    )


PIPELINE = Pipeline(resolve, AutoLabeler, BoxCropDataset, MaskIoU, MaskVisualizer, signature)
