from models.tasks.counting.count_regressor.network import CountRegressor
from models.tasks.counting.dataset import CountDataset
from models.tasks.counting.evaluator import CountErrors
from models.tasks.counting.visualizer import CountVisualizer

from models.core.config import ModelConfig
from models.data.dataset import Dataset
from models.data.views import IMAGES_INPUT, image_preprocess, typical_size
from models.nets.backbones import fit_size
from models.pipeline import Pipeline, Signature


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    requested = config.spec.data.image_size
    size = fit_size(config.spec.model.backbone, requested or typical_size(dataset), bool(requested))
    return config.with_settings(data={"image_size": size})


def signature(config: ModelConfig) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"count": "The number of objects, not yet rounded, as [batch, 1]."},
        preprocess=image_preprocess(config),
        postprocess="models.tasks.counting.postprocess",
        raw={"estimate": "The number of objects, which may be negative, as [batch, 1]."},
    )


PIPELINE = Pipeline(resolve, CountRegressor, CountDataset, CountErrors, CountVisualizer, signature)
