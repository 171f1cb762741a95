"""This is copied into every bundle's predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.data.pixels import open_rgb, stretch


def answer(outputs: dict[str, np.ndarray]) -> dict[str, Any]:
    return {"count": round(outputs["count"].item())}


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    preprocess = meta["preprocess"]
    return answer(run(images=stretch(open_rgb(path, preprocess), preprocess["height"], preprocess["width"])))
