"""What int8 costs an `edge` model: python -m benchmarks.int8 DATA [PIPELINE_OR_DATASET ...] [--spec JSON]

Each model is exported as the defaults choose, with all_int8, and after quantisation-aware fine-tuning.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.datasets import Trial, chosen, unpacked
from benchmarks.harness import Json, embedded_service, report_of, succeeded, train_and_export
from benchmarks.targets import Verdicts, at_most, exactly
from models.tasks import PIPELINES
from tuneyard import Client, Job

USUAL = ["classification", "fcos", "segformer"]


def exported(client: Client, parent: Job, metric: str, spec: Json) -> Json:
    job = client.submit("export", parent_id=parent.id, spec=spec | {"opencv_score": False})
    report = report_of(client, succeeded(client, job.id))
    row = report["comparison"]["int8"]
    return {"score": row["metrics"][metric], "bytes": row["size"], "float_layers": row["float_layers"]}


def measure(client: Client, trial: Trial, data: Path, spec: Json) -> Json:
    metric = PIPELINES[trial.pipeline].metrics.primary
    with TemporaryDirectory() as scratch:
        folder = unpacked(data, trial.dataset, Path(scratch))
        result = train_and_export(client, folder, trial.task, scratch, pipeline=trial.pipeline, spec=spec)
        exact = {"score": result.metrics[metric], "bytes": result.onnx.stat().st_size}
    tuning = client.submit("train", parent_id=result.train.id, spec={"train": {"quantisation_aware": True}})
    return {
        "fp32": exact,
        "int8": exported(client, result.train, metric, {"precision": "int8"}),
        "all_int8": exported(client, result.train, metric, {"all_int8": True, "max_metric_drop": 1}),
        "fine_tuned": exported(client, succeeded(client, tuning.id), metric, {"precision": "int8"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="PIPELINE_OR_DATASET", help=f"by default {', '.join(USUAL)}")
    parser.add_argument("--spec", type=json.loads, default={}, help="JSON to lay over the preset")
    arguments = parser.parse_intermixed_args()
    verdicts = Verdicts(applies=not arguments.spec)
    with embedded_service() as client:
        for trial in chosen(arguments.names or USUAL):
            with verdicts.trial(trial.name):
                files = measure(client, trial, arguments.data, {"preset": "edge"} | arguments.spec)
                print(json.dumps({"trial": trial.name, **files}), flush=True)
                exact, usual, tuned = files["fp32"], files["int8"], files["fine_tuned"]
                verdicts.check(f"{trial.name}: int8's share of the size", usual["bytes"] / exact["bytes"], at_most(0.5))
                verdicts.check(f"{trial.name}: float layers once fine-tuned", tuned["float_layers"], exactly(0))
                verdicts.check(f"{trial.name}: lost once fine-tuned", exact["score"] - tuned["score"], at_most(0.02))
    verdicts.conclude()


if __name__ == "__main__":
    main()
