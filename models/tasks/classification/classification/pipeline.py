from models.core.config import ModelConfig
from models.data.dataset import Dataset
from models.data.views import IMAGES_INPUT, image_preprocess, typical_size
from models.nets.backbones import fit_size
from models.pipeline import Pipeline, Signature
from models.tasks.classification.classification.network import Classifier
from models.tasks.classification.dataset import ClassificationDataset, need_two_classes
from models.tasks.classification.distiller import LogitDistiller
from models.tasks.classification.evaluator import Accuracy
from models.tasks.classification.network import PROBS_OUTPUT
from models.tasks.classification.visualizer import ClassVisualizer


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    need_two_classes(dataset)
    # Enlarging small images adds cost and no detail, but pretrained backbones do badly on small inputs.
    least, most = config.spec.data.size_range
    side = max(min(*typical_size(dataset), most), least)
    requested = config.spec.data.image_size
    size = fit_size(config.spec.model.backbone, requested or (side, side), bool(requested))
    return config.with_settings(data={"image_size": size})


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs=PROBS_OUTPUT,
        preprocess=image_preprocess(config),
        postprocess="models.tasks.classification.postprocess",
    )


PIPELINE = Pipeline(resolve, Classifier, ClassificationDataset, Accuracy, ClassVisualizer, signature, LogitDistiller)
