"""From a cloud to its boxes. This is copied into every bundle's predict.py."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from models.tasks.lidar.boxes import bev_nms
from models.tasks.lidar.clouds import in_view, packed, read_cloud


def nms(outputs: dict[str, np.ndarray], model: dict[str, Any]) -> dict[str, np.ndarray]:
    likely = np.flatnonzero((outputs["scores"] >= model["min_score"]) & (outputs["scores"] > 0))
    kept = likely[bev_nms(outputs["boxes"][likely], model["nms_iou"])]
    return {name: outputs[name][kept] for name in ("boxes", "scores", "labels")}


def list_detections(found: dict[str, np.ndarray], meta: dict[str, Any]) -> list[dict[str, Any]]:
    names = [meta["classes"][label] for label in found["labels"]]
    return [
        {"class": name, "score": round(score, 6), "box": [round(value, 4) for value in box]}
        for name, score, box in zip(names, found["scores"].tolist(), found["boxes"].tolist(), strict=True)
        if score >= meta["thresholds"].get(name, 0.3)
    ]


def predict(path: Path, run: Callable[..., dict[str, np.ndarray]], meta: dict[str, Any]) -> dict[str, Any]:
    """A .bin file of float32 x, y, z and intensity."""
    points, preprocess = read_cloud(path), meta["preprocess"]
    outputs = run(**packed(points[in_view(points, preprocess["view"])], preprocess["range"], preprocess["max_points"]))
    return {"detections": list_detections(nms(outputs, meta["spec"]["model"]), meta)}
