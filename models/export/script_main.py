"""The command line of every bundle's predict.py. The pipeline's own modules supply `predict`.

`predict(path, run, meta)` returns a file's answer as JSON. `run(name=array, ...)` runs the model on one sample, with
no batch axis going in or coming out; `meta` is the model's metadata. An image in the answer is saved as a PNG file.
A pipeline that needs more than a file also defines `options(parser)`, whose flags reach `predict` as keywords.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.export.sessions.session import ExportedModel


def main(
    open_model: Callable[[Path], ExportedModel],
    predict: Callable[..., dict[str, Any]],
    options: Callable[[argparse.ArgumentParser], None] | None,
) -> None:
    parser = argparse.ArgumentParser(description="Print the model's answer for each file, as a line of JSON.")
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--model", type=Path, default=Path(__file__).with_name("model.onnx"))
    parser.add_argument("--output", type=Path, default=Path("predictions"), help="folder for masks, if there are any")
    if options:
        options(parser)
    arguments = parser.parse_args()
    own = {name: value for name, value in vars(arguments).items() if name not in ("files", "model", "output")}
    model = open_model(arguments.model)

    def run(**tensors: np.ndarray) -> dict[str, np.ndarray]:
        outputs = model({name: np.asarray(values)[None] for name, values in tensors.items()})
        return {name: values[0] for name, values in outputs.items()}

    for number, path in enumerate(arguments.files):
        try:
            answer = predict(path, run, model.metadata, **own)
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
