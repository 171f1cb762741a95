"""Images a second in full fine-tuning of resnet18 at 128 px: python -m benchmarks.fine_tuning DATA

The service, the bare step on a batch that is already in memory, and the stock script take turns.
Each figure covers loading and stepping, but not validation, and is the median of the rounds.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks.datasets import is_dataset, trial_of
from benchmarks.harness import embedded_service, report_of, succeeded
from benchmarks.plain_loop import bare_step_speed
from benchmarks.targets import Verdicts, at_least

SIDE, BATCH = 128, 32


def bare(steps: int) -> float:
    return bare_step_speed("resnet18", 5, SIDE, BATCH, steps, "cuda" if torch.cuda.is_available() else "cpu")


def in_its_own_process(code: str) -> float:
    return float(subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the dataset's archive")
    parser.add_argument("--archive", default="flowers.tar.gz")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=1)
    arguments = parser.parse_args()
    spec = {
        "preset": "edge",
        "data": {"image_size": SIDE, "batch_size": BATCH, "augment": {"min_area": 0.5, "colour": 0}},
        "train": {"epochs": arguments.epochs, "head_epochs": 0, "validate_every": arguments.epochs},
    }
    speeds: dict[str, list[float]] = {"service": [], "bare": [], "stock": []}
    with embedded_service() as client, tempfile.TemporaryDirectory() as folder:
        shutil.unpack_archive(arguments.data / arguments.archive, folder)
        dataset = client.upload_dataset(folder, "classification")
        for _ in range(arguments.rounds):
            job = succeeded(client, client.submit("train", dataset_id=dataset.id, spec=spec).id)
            training = report_of(client, job)["training"]
            speeds["service"].append(training["samples_per_second"])
            speeds["bare"].append(
                in_its_own_process(f"from {__spec__.name} import bare; print(bare({training['steps']}))")
            )
            stock = f"speed({folder!r}, {arguments.epochs})"
            speeds["stock"].append(in_its_own_process(f"from benchmarks.stock_classifier import speed; print({stock})"))
    medians = {name: statistics.median(values) for name, values in speeds.items()}
    ratios = {f"over_{name}": medians["service"] / medians[name] for name in ("bare", "stock")}
    print(json.dumps({"images_per_second": speeds, **ratios, "service_seconds": training["seconds"]}))
    verdicts = Verdicts(is_dataset(Path(arguments.archive), trial_of("classification").dataset))
    verdicts.check("images/s over the bare step's", ratios["over_bare"], at_least(0.95))
    verdicts.check("images/s over the stock script's", ratios["over_stock"], at_least(1.15))
    verdicts.conclude()


if __name__ == "__main__":
    main()
