"""Ultralytics YOLO11n, in a process of its own. benchmarks.detection and benchmarks.edge run it.

python -m benchmarks.yolo_peer train FOLDER SIDE SECONDS [WEIGHTS]
    trains it with its defaults for a fixed time on FOLDER/data.yaml, and writes result.json there.
python -m benchmarks.yolo_peer export FOLDER HEIGHT WIDTH
    writes yolo11n.onnx there, with random weights for COCO's 80 classes. The file has no NMS.
"""

import json
import os
import sys
import time
from pathlib import Path
from types import ModuleType

import torch

STRIDE = 32


def offline_ultralytics(folder: Path) -> ModuleType:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=str(folder))
    import ultralytics  # It reads those variables on import.

    # Even offline it would try to download the fonts of its plots, which are switched off.
    for font in ("Arial.ttf", "Arial.Unicode.ttf"):
        (ultralytics.utils.USER_CONFIG_DIR / font).touch()
    return ultralytics


def export(folder: Path, height: int, width: int) -> None:
    os.chdir(folder)
    offline_ultralytics(folder).YOLO("yolo11n.yaml").export(format="onnx", imgsz=(height, width))


def train(folder: Path, side: int, seconds: float, weights: str | None = None) -> None:
    ultralytics = offline_ultralytics(folder)
    model, side = ultralytics.YOLO(weights or "yolo11n.yaml"), STRIDE * max(1, round(side / STRIDE))
    threads = int(os.environ.get("TUNEYARD_THREADS") or len(os.sched_getaffinity(0)))
    began = time.perf_counter()
    epoch_ends: list[float] = []
    # By itself it leaves a core idle, which on a small machine would be half of them.
    model.add_callback("on_train_start", lambda trainer: torch.set_num_threads(threads))
    model.add_callback("on_train_epoch_end", lambda trainer: epoch_ends.append(time.perf_counter() - began))
    options = {"imgsz": side, "device": "cpu", "project": folder / "runs", "verbose": False}
    model.train(data=folder / "data.yaml", time=seconds / 3600, pretrained=bool(weights), plots=False, **options)
    # After training the model has the weights of its best epoch. Predicting reads the folder in order of name.
    results = model.predict(folder / "images" / "val", conf=0.001, max_det=100, stream=True, **options)
    result = {
        "name": f"YOLO11n (Ultralytics {ultralytics.__version__}, {side} px, {len(epoch_ends)} epochs)",
        "seconds": epoch_ends[-1],
        "detections": [[(row[:4], row[4], int(row[5])) for row in each.boxes.data.tolist()] for each in results],
    }
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    command, where, first, second, *rest = sys.argv[1:]
    if command == "export":
        export(Path(where).resolve(), int(first), int(second))
    else:
        train(Path(where), int(first), float(second), *rest)
