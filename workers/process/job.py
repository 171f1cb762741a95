"""The work of a job's process: one action of `models`."""

import os
from pathlib import Path

from models import actions
from models.core.contract import DatasetFiles, JobRequest, Json, Reporter, WeightPolicy
from workers.layout import Layout

preload = actions.preload


def work(order: Json, reporter: Reporter) -> Json:
    if set(order["devices"]) == {"cpu"}:
        # PyTorch starts CUDA for small things wherever it sees a GPU. That takes memory on one that belongs to another
        # job, and fails on one that the worker has skipped.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    layout = Layout(Path(order["folder"]))
    weights = order["weights"]
    request = JobRequest(
        action=order["action"],
        pipeline=order["pipeline"],
        spec=order["spec"],
        dataset=DatasetFiles(layout.manifest, layout.files),
        output=layout.output,
        checkpoints=layout.checkpoints,
        cache=Path(order["cache"]),
        parent=layout.parent if layout.parent.exists() else None,
        weights=WeightPolicy(
            weights["folder"] and Path(weights["folder"]), weights["offline"], tuple(weights["publishers"])
        ),
        devices=tuple(order["devices"]),
        threads=order["threads"],
        memory_kills=order["memory_kills"],
        overrides=order["overrides"],
        baseline=layout.baseline if layout.baseline.exists() else None,
        trial=order["trial"],
    )
    return actions.run(request, reporter)
