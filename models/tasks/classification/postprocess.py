"""From a classifier's output to its answer. This is copied into every bundle's predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.data.pixels import open_rgb, stretch
from models.tasks.classification.ranking import ranked


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    image = open_rgb(path, meta["preprocess"])
    outputs = run(images=stretch(image, meta["preprocess"]["height"], meta["preprocess"]["width"]))
    return ranked(outputs["probs"], meta["classes"])
