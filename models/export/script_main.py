"""The command line of every bundle's predict.py. The pipeline's own modules supply `predict`.

`predict(path, run, meta)` returns a file's answer as JSON. `run(name=array, ...)` runs the model on one sample, with
no batch axis going in or coming out; `meta` is the model's metadata. An image in the answer is saved as a PNG file.
A pipeline that needs more than a file also defines `options(parser)`, whose flags reach `predict` as keywords.
"""

import argparse
import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime


def run_one(session: onnxruntime.InferenceSession, sample: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Copies of the sample fill a batch of fixed size."""
    batch = {}
    for wanted in session.get_inputs():
        count = wanted.shape[0] if isinstance(wanted.shape[0], int) else 1
        kind = wanted.type.removeprefix("tensor(").removesuffix(")").replace("float", "float32")
        batch[wanted.name] = np.stack([sample[wanted.name.removeprefix("given_")]] * count).astype(kind, order="C")
    return {given.name: value[0] for given, value in zip(session.get_outputs(), session.run(None, batch), strict=True)}


def main(predict: Callable[..., dict[str, Any]], options: Callable[[argparse.ArgumentParser], None] | None) -> None:
    parser = argparse.ArgumentParser(description="Print the model's answer for each file, as a line of JSON.")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", type=Path, default=Path(__file__).with_name("model.onnx"))
    parser.add_argument("--output", type=Path, default=Path("predictions"), help="folder for masks, if there are any")
    if options:
        options(parser)
    arguments = parser.parse_args()
    own = {name: value for name, value in vars(arguments).items() if name not in ("files", "model", "output")}
    session = onnxruntime.InferenceSession(arguments.model, providers=["CPUExecutionProvider"])
    stored = session.get_modelmeta().custom_metadata_map
    meta = json.loads(stored["tuneyard"])
    # A file with other tensors than the usual ones carries the small graphs that convert them.
    before, after = (
        [onnxruntime.InferenceSession(base64.b64decode(stored[key]))] if key in stored else []
        for key in ("tuneyard.before", "tuneyard.after")
    )

    def run(**tensors: np.ndarray) -> dict[str, np.ndarray]:
        for step in (*before, session, *after):
            tensors = run_one(step, tensors)
        return tensors

    for number, path in enumerate(arguments.files):
        try:
            answer = predict(path, run, meta, **own)
        except (OSError, ValueError) as error:
            parser.exit(1, f"{path} can't be read: {error}\n")
        except ModuleNotFoundError as error:
            package = {"cv2": "opencv-python-headless"}.get(error.name or "", error.name)
            parser.exit(1, f"{path} needs a further library: pip install {package}\n")
        for key, value in answer.items():
            if hasattr(value, "save"):
                arguments.output.mkdir(parents=True, exist_ok=True)
                answer[key] = str(arguments.output / f"{number}_{path.stem}_{key}.png")
                value.save(answer[key])
        print(json.dumps({"file": str(path), **answer}))
