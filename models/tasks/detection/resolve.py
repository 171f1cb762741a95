"""The settings of a detector that come from its training data."""

import math
from collections import defaultdict
from dataclasses import replace
from statistics import median

import numpy as np

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.data.dataset import Dataset
from models.data.tiling import seen_size, tiling
from models.data.views import cached_views, typical_size, with_aspect
from models.nets.backbones import fit_size
from models.tasks.detection.boxes import areas
from models.tasks.detection.dataset import GroundTruth

SMALL_OBJECT_PIXELS = 20


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    sides: dict[str, list[float]] = defaultdict(list)
    samples, most = dataset.split("train"), 0
    tile = tiling(config.spec.data)["tile"]
    for sample in samples:
        seen = math.prod(seen_size((sample.main.height, sample.main.width), tile))
        truth = GroundTruth.of(sample)
        most = max(most, len(truth.classes))
        for name, area in zip(truth.classes, areas(truth.boxes), strict=True):
            sides[name].append(math.sqrt(area / seen))
    if not sides:
        raise JobError(
            "no_boxes",
            "No image of the train split has a box (crowds and ignored regions don't count), so there is nothing to "
            "learn. Add labelled objects, and look in the dataset's findings for boxes that were dropped.",
        )
    spec = config.spec
    objects = {name: len(values) for name, values in sides.items()}
    details = {"category_ids": _category_ids(config, dataset), "training_objects": objects}
    requested = spec.data.image_size
    native, limits = seen_size(typical_size(dataset), tile), spec.data.size_range
    if tile:
        # Tiling is meant to keep detail, so the input may be as large as a tile, whatever size_range says.
        limits = limits[0], max(limits[0], round(math.sqrt(math.prod(native))))
    size = requested or _chosen_size(native, _small_side(sides), limits)
    size = fit_size(spec.model.backbone, size, bool(requested))
    return replace(config, details=config.details | details).with_settings(
        model={"max_detections": spec.model.max_detections or min(100 * math.ceil(1.5 * most / 100), 3000)},
        data={"image_size": size, "cached_views": cached_views(spec.data, len(samples))},
    )


def _small_side(sides: dict[str, list[float]]) -> float:
    """The side of a small object (10th percentile), as a share of its image's. Rare classes count, as in mAP."""
    typical = [median(values) for values in sides.values()]
    return float(min(np.quantile(typical, 0.1, method="lower"), np.quantile(np.concatenate([*sides.values()]), 0.1)))


def _chosen_size(native: tuple[float, float], small_side: float, limits: tuple[int, int]) -> tuple[float, float]:
    """The images' aspect ratio, at the least size where small objects are visible, since time grows with the area."""
    # Some enlarging helps, by giving an object more cells of the feature maps, though it adds no detail.
    side = min(SMALL_OBJECT_PIXELS / max(small_side, 1e-6), 2 * math.sqrt(math.prod(native)))
    height, width = with_aspect(native, min(max(side, limits[0]), limits[1]))
    return min(max(height, 28), 4064), min(max(width, 28), 4064)


def _category_ids(config: ModelConfig, dataset: Dataset) -> dict[str, int]:
    """The dataset's own ids. A class that only the parent model has keeps its id, unless another now has it."""
    ids = dataset.manifest.details.get("category_ids", {})
    inherited = config.details.get("category_ids", {})
    return {name: number for name, number in inherited.items() if number not in ids.values()} | ids
