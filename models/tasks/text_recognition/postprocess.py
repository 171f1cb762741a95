"""From an image to a text reader's input, and from its output to text. This is copied into predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from models.data.pixels import open_rgb, stretch

FIRST_CHARACTER = {"ctc": 1, "attention": 2}
"""The id of the first class. Id 0 is CTC's blank, and attention's padding."""
END = 1


def used_width(size: tuple[int, int], preprocess: dict[str, Any]) -> int:
    """The columns of the input that an image of this width and height is resized to."""
    if preprocess["resize"] == "stretch":
        return preprocess["width"]
    return min(preprocess["width"], max(1, round(size[0] * preprocess["height"] / size[1])))


def fitted(image: Image.Image, preprocess: dict[str, Any], resize: Callable[..., np.ndarray] = stretch) -> np.ndarray:
    used = used_width(image.size, preprocess)
    return np.pad(resize(image, preprocess["height"], used), ((0, 0), (0, 0), (0, preprocess["width"] - used)), "edge")


def decode_text(outputs: dict[str, np.ndarray], classes: list[str], decoder: str) -> dict[str, Any]:
    """The text, and as its score the product of every step's probability."""
    ids, first = outputs["ids"], FIRST_CHARACTER[decoder]
    if decoder == "ctc":
        ids = ids[np.diff(ids, prepend=0) != 0]
    text = "".join(classes[index - first] for index in ids.tolist() if index >= first)
    return {"text": text.strip(), "score": round(float(np.prod(outputs["probs"], dtype=np.float64)), 6)}


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    outputs = run(images=fitted(open_rgb(path, meta["preprocess"]), meta["preprocess"]))
    return decode_text(outputs, meta["classes"], meta["spec"]["model"]["decoder"])
