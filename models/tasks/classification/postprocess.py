"""From a classifier's output to its answer. This is copied into every bundle's predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.data.pixels import as_input, open_rgb
from models.tasks.classification.ranking import ranked


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    image = open_rgb(path, meta["preprocess"])
    outputs = run(images=as_input(image, meta["preprocess"]))
    return ranked(outputs["probs"], meta["classes"])
