from statistics import median

import numpy as np
import shapely

from models.core.config import ModelConfig
from models.core.errors import JobError
from models.data.dataset import Dataset
from models.data.views import IMAGES_INPUT, cached_views, image_preprocess, typical_size, with_aspect
from models.pipeline import Pipeline, Signature
from models.tasks.text_detection.evaluator import Hmean
from models.tasks.text_detection.ocdnet.dataset import TextRegionDataset
from models.tasks.text_detection.ocdnet.network import TextDetector
from models.tasks.text_detection.ocdnet.spec import DataSpec
from models.tasks.text_detection.ocdnet.targets import LEAST_TEXT_PIXELS, thickness
from models.tasks.text_detection.visualizer import TextRegionVisualizer

_STEP, _LARGEST = 32, 4096
_CURVED_SHARE = 0.05


def resolve(config: ModelConfig, dataset: Dataset) -> ModelConfig:
    model, data, samples = config.spec.model, config.spec.data, dataset.split("train")
    # As shares of their images, since every image is stretched to one size.
    outlines = [
        np.divide(region["points"], (sample.main.width, sample.main.height))
        for sample in samples
        for region in sample.label["regions"]
        if not region["ignore"]
    ]
    if not outlines:
        message = "No image of the train split has an outline of text, apart from ignored ones. Add some, and look"
        raise JobError("no_text", f"{message} in the dataset's findings for lines that were skipped.")
    outlines = outlines[:: 1 + len(outlines) // 5000]
    size = _rounded(data.image_size or _chosen_size(typical_size(dataset), outlines, data))
    if (typical := _text_height(outlines, size)) < LEAST_TEXT_PIXELS:
        raise JobError(
            "text_too_small",
            f"At {size[0]}x{size[1]} the typical text is {typical:.1f} pixels high, and under {LEAST_TEXT_PIXELS} none "
            "can be learnt. Set a larger data.image_size, or cut the images into pieces.",
        )
    crop = data.crop_size and _rounded((min(data.crop_size[0], size[0]), min(data.crop_size[1], size[1])))
    views = data.cached_views or (1 if crop else cached_views(data, len(samples)))
    return config.with_settings(
        model={"outline": model.outline or _fitting_outline(outlines, size)},
        data={"image_size": size, "crop_size": crop, "cached_views": views},
    )


def _text_height(outlines: list[np.ndarray], size: tuple[float, float]) -> float:
    return median(thickness(outline * size[::-1]) for outline in outlines)


def _chosen_size(native: tuple[float, float], outlines: list[np.ndarray], data: DataSpec) -> tuple[float, float]:
    """The images' aspect ratio, at a size no larger than the text needs, since time grows with the area."""
    side = data.text_height / _text_height(outlines, with_aspect(native, 1))
    return with_aspect(native, min(max(side, data.size_range[0]), data.size_range[1]))


def _rounded(size: tuple[float, float]) -> tuple[int, int]:
    """The pyramid's levels line up only at multiples of the coarsest one's stride. Batch norm needs a few cells."""
    height, width = (min(max(2, round(side / _STEP)) * _STEP, _LARGEST) for side in size)
    return height, width


def _fitting_outline(outlines: list[np.ndarray], size: tuple[int, int]) -> str:
    shapes = [shapely.Polygon(outline * size[::-1]) for outline in outlines if len(outline) > 4]
    curved = sum(shape.area < 0.75 * shape.minimum_rotated_rectangle.area for shape in shapes)
    return "polygon" if curved > _CURVED_SHARE * len(outlines) else "rectangle"


def signature(config: ModelConfig) -> Signature:
    meaning = (
        "The probability that a pixel is in the core of a text, as [batch, 1, height, width]. Each blob above "
        "spec.model.map_threshold is a text once it is grown, as predict.py shows."
    )
    return Signature(
        inputs=IMAGES_INPUT,
        outputs={"text_map": meaning},
        preprocess=image_preprocess(config),
        postprocess="models.tasks.text_detection.postprocess",
    )


PIPELINE = Pipeline(resolve, TextDetector, TextRegionDataset, Hmean, TextRegionVisualizer, signature)
