"""The main job beside the stock script: python -m benchmarks.classification DATA_FOLDER

The dataset has train/<class>/ and val/<class>/. Tuneyard's time runs from the upload to the downloaded ONNX file, on a
started service with an empty feature cache. The stock script's is its whole process. Both have their weights on disk.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import embedded_service, report_of, train_and_export
from benchmarks.targets import Verdicts, at_least


def top1(model: Path, folder: Path) -> float:
    """Scores a downloaded file as its user would: with onnxruntime and its metadata, and none of Tuneyard's code."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    meta = json.loads(session.get_modelmeta().custom_metadata_map["tuneyard"])
    size = meta["preprocess"]["width"], meta["preprocess"]["height"]
    right = []
    for path in sorted(folder.glob("*/*")):
        with Image.open(path) as image:
            pixels = np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR), np.float32)
        (probs,) = session.run(["probs"], {"images": pixels.transpose(2, 0, 1)[None]})
        right.append(meta["classes"][probs.argmax()] == path.parent.name)
    return float(np.mean(right))


def stock(folder: Path, output: Path) -> dict[str, float]:
    command = [sys.executable, "-m", "benchmarks.stock_classifier", folder, output]
    started = time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return {"top1": float(printed.split()[-1]), "seconds": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the dataset's archive")
    parser.add_argument("--archive", default="flowers.tar.gz")
    parser.add_argument("--sizes", type=int, nargs="*", default=[], help="also try these values of data.image_size")
    arguments = parser.parse_args()
    archive = arguments.data / arguments.archive
    for name in ("facebook/dinov2-small", "timm/resnet18.a1_in1k"):
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        shutil.unpack_archive(archive, scratch / "data")
        ours = {}
        for size in (None, *arguments.sizes):
            with embedded_service() as client:
                spec = size and {"data": {"image_size": size}}
                result = train_and_export(client, archive, "classification", scratch / "tuneyard", spec=spec)
                parts = {
                    "train": report_of(client, result.train)["training"],
                    "export": report_of(client, result.export),
                }
            seconds = result.seconds | {f"in_{stage}": report["seconds"] for stage, report in parts.items()}
            ours[size or "default"] = {"top1": top1(result.onnx, scratch / "data" / "val"), "seconds": seconds}
        theirs = stock(scratch / "data", scratch / "stock.onnx")
    speedup = {size: theirs["seconds"] / run["seconds"]["total"] for size, run in ours.items()}
    print(json.dumps({"tuneyard": ours, "stock": theirs, "speedup": speedup}, indent=2))
    trial, default = trial_of("classification"), ours["default"]
    verdicts = Verdicts(is_dataset(archive, trial.dataset))
    trial.judge(verdicts, default, default["seconds"]["total"])
    verdicts.check("times sooner than the stock script", speedup["default"], at_least(6))
    verdicts.conclude()


if __name__ == "__main__":
    main()
