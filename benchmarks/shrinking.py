"""What a smaller model costs and saves: python -m benchmarks.shrinking DATA [--precisions]

One chained request trains the `fast` classifier, distils it, prunes the student, retrains it and exports it in int8.
Beside it, the same student is trained on the labels alone, for as many epochs as the chain's two trainings together.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import FAST, Json, embedded_service, report_of, succeeded
from benchmarks.targets import Verdicts, above, at_least, at_most
from tuneyard import Client, Job

STUDENT = {"data": {"image_size": 128, "batch_size": 22}, "train": {"epochs": 12, "lr": 1e-3, "validate_every": 2}}
RETRAINING = {"epochs": 2, "lr": 1e-4, "validate_every": 1}


def latencies(files: dict[str, Path]) -> dict[str, float]:
    """Milliseconds for one image, as the median of 60 runs. The files take turns, so that they share the noise."""
    sessions = {name: onnxruntime.InferenceSession(path) for name, path in files.items()}
    seconds: dict[str, list[float]] = {name: [] for name in files}
    for _ in range(3):
        for name, session in sessions.items():
            images = np.random.default_rng(0).uniform(0, 255, [1, *session.get_inputs()[0].shape[1:]]).astype("float32")
            for _ in range(20):
                started = time.perf_counter()
                session.run(None, {"images": images})
                seconds[name].append(time.perf_counter() - started)
    return {name: 1000 * statistics.median(times) for name, times in seconds.items()}


def steps_of(client: Client, job: Job) -> list[Job]:
    return [succeeded(client, id) for id in (job.id, *job.chain)]


def in_each_precision(client: Client, dataset_id: str, verdicts: Verdicts) -> Json:
    trained = succeeded(client, client.submit("train", dataset_id=dataset_id, spec=FAST).id)
    found = {}
    for precision in ("int8", "fp16", "fp8"):
        spec = {"precision": precision, "opencv_score": False}
        report = report_of(client, succeeded(client, client.submit("export", parent_id=trained.id, spec=spec).id))
        reduction = report["reduction"]
        found[precision] = report["comparison"] | {
            "float_layers": f"{len(reduction['float_layers'])} of {reduction['layers']}"
        }
    exact, rounded = (found["int8"][precision]["metrics"]["top1"] for precision in ("fp32", "int8"))
    verdicts.check("top-1 lost in int8", round(exact - rounded, 9), at_most(0.02))
    return found


def chain(client: Client, dataset_id: str, scratch: Path, verdicts: Verdicts) -> Json:
    then = [
        {"action": "export"},
        {"action": "distill", "spec": STUDENT | {"distill": {"temperature": 4, "weight": 0.9}}},
        {"action": "prune", "spec": {"mode": "global", "amount": 0.05}},
        {"action": "train", "spec": {"train": RETRAINING}},
        {"action": "export", "spec": {"precision": "int8"}},
    ]
    started = time.perf_counter()
    steps = steps_of(client, client.submit("train", dataset_id=dataset_id, spec=FAST, then=then))
    seconds = time.perf_counter() - started
    print(
        json.dumps({step.action + str(number): step.metrics["top1"] for number, step in enumerate(steps)}), flush=True
    )
    exports = {"fast": steps[1], "small": steps[-1]}
    files = {name: client.download(job.id, "model.onnx", scratch / f"{name}.onnx") for name, job in exports.items()}
    times, sizes = latencies(files), {name: path.stat().st_size for name, path in files.items()}
    found = {
        name: {"top1": job.metrics["top1"], "bytes": sizes[name], "ms": times[name]} for name, job in exports.items()
    }
    ratios = {"smaller": sizes["fast"] / sizes["small"], "faster": times["fast"] / times["small"], "seconds": seconds}
    print(json.dumps(found | ratios), flush=True)
    epochs = STUDENT["train"]["epochs"] + RETRAINING["epochs"]
    alone = STUDENT | {"preset": "edge", "train": STUDENT["train"] | {"epochs": epochs}}
    scores = succeeded(client, client.submit("train", dataset_id=dataset_id, spec=alone).id).metrics
    verdicts.check("times smaller", ratios["smaller"], at_least(8))
    verdicts.check("times faster", ratios["faster"], at_least(3))
    verdicts.check("top-1", found["small"]["top1"], at_least(0.85))
    verdicts.check("top-1, against the student alone", found["small"]["top1"], above(scores["top1"]))
    return {"student_alone": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the dataset's archive")
    parser.add_argument("--archive", default="flowers.tar.gz")
    parser.add_argument("--precisions", action="store_true", help="instead, export the fast classifier in each")
    arguments = parser.parse_args()
    verdicts = Verdicts(is_dataset(Path(arguments.archive), trial_of("classification").dataset))
    with embedded_service() as client, tempfile.TemporaryDirectory() as scratch:
        dataset = client.upload_dataset(arguments.data / arguments.archive, "classification")
        if arguments.precisions:
            found = in_each_precision(client, dataset.id, verdicts)
        else:
            found = chain(client, dataset.id, Path(scratch), verdicts)
    print(json.dumps(found, indent=2))
    verdicts.conclude()


if __name__ == "__main__":
    main()
