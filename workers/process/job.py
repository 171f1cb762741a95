"""The work of a job's process: one action of `models`."""

from pathlib import Path

from models import actions
from models.contract import DatasetFiles, JobRequest, Json, Reporter, WeightPolicy
from workers.layout import Layout

preload = actions.preload


def work(order: Json, reporter: Reporter) -> Json:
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
