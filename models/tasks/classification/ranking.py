"""From a classifier's probabilities to its answer. This is copied into every bundle's predict.py."""

from typing import Any

import numpy as np


def ranked(probs: np.ndarray, classes: list[str]) -> dict[str, Any]:
    order = np.argsort(-probs, kind="stable")[:5]
    top = [{"class": classes[index], "score": round(float(probs[index]), 6)} for index in order]
    return {**top[0], "top": top}
