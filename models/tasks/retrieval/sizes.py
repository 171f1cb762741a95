"""The input size and the number of cached views, from the training images."""

import math

from models.core.config import ModelConfig
from models.data.dataset import Dataset
from models.data.views import cached_views, typical_size
from models.nets.backbones import fit_size

MAX_ASPECT = 4


def with_sizes(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    """Images keep their typical aspect ratio and, within `size_range`, their area."""
    data = config.spec.data
    height, width = typical_size(dataset)
    side = min(max(math.sqrt(height * width), data.size_range[0]), data.size_range[1])
    skew = math.sqrt(min(max(height / width, 1 / MAX_ASPECT), MAX_ASPECT))
    chosen = min(side * skew, 4064), min(side / skew, 4064)
    size = fit_size(config.spec.model.backbone, data.image_size or chosen, bool(data.image_size))
    return config.with_settings(
        data={"image_size": size, "cached_views": cached_views(data, len(dataset.split("train")))}
    )
