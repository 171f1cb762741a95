"""The ONNX interface of every detector."""

import numpy as np

from models.core.config import ModelConfig
from models.data.dataset import Arrays
from models.data.tiling import tiled_preprocess
from models.data.views import IMAGES_INPUT
from models.pipeline import Agreement, Signature

TOLERANCE = 2e-3
OUTPUTS = {
    "boxes": "x1, y1, x2, y2 from 0 to 1, as [batch, K, 4]. Multiply by the width and height of what was fed: the "
    "original image, with any padding, or the tile.",
    "scores": "From 0 to 1, best first, as [batch, K]. A score of 0 is padding. `thresholds` suggests where to cut.",
    "labels": "Indices into `classes`, as [batch, K].",
}


def matched_detections(expected: Arrays, actual: Arrays) -> Agreement:
    """Pairs detections one to one by class, box and score, since those with nearly equal scores may swap places."""
    close = (
        (expected["labels"][:, None] == actual["labels"]) & (expected["scores"][:, None] > 0) & (actual["scores"] > 0)
    )
    close &= np.abs(expected["scores"][:, None] - actual["scores"]) <= TOLERANCE
    close &= np.abs(expected["boxes"][:, None] - actual["boxes"]).max(2) <= TOLERANCE
    paired = np.zeros((2, max(close.shape)), dtype=bool)
    for row, column in zip(*close.nonzero(), strict=True):
        if not (paired[0, row] or paired[1, column]):
            paired[0, row] = paired[1, column] = True
    # Which of several detections that tie for the last place gets it is open, so those are no disagreement.
    last = min(expected["scores"].min(), actual["scores"].min()) * (1 + TOLERANCE)
    unpaired = max(
        int((~(outputs["scores"] <= last) & ~flags[: len(outputs["scores"])]).sum())
        for outputs, flags in zip((expected, actual), paired, strict=True)
    )
    return Agreement(int(paired[0].sum()), int(paired[0].sum()) + unpaired)


def signature(config: ModelConfig, continuous: tuple[str, ...] | None = None) -> Signature:
    return Signature(
        inputs=IMAGES_INPUT,
        outputs=OUTPUTS,
        preprocess=tiled_preprocess(config),
        script=("models.data.pixels", "models.data.windows", "models.tasks.detection.postprocess"),
        match=matched_detections,
        min_agreement=0.95,
        continuous=continuous,
    )
