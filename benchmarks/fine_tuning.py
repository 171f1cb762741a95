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
import time
from pathlib import Path

from benchmarks.harness import embedded_service, report_of, succeeded

SIDE, BATCH = 128, 32


def bare(steps: int) -> float:
    """The fastest plain step that PyTorch has: channels last, with a fused optimiser."""
    import timm
    import torch

    network = timm.create_model("resnet18", num_classes=5).to(memory_format=torch.channels_last)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    optimiser = torch.optim.AdamW(network.to(device).parameters(), 1e-3, fused=True)
    images = torch.randn(BATCH, 3, SIDE, SIDE, device=device).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(5, (BATCH,), device=device)
    for step in range(-2, steps):
        if step == 0:
            started = time.perf_counter()
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            loss = torch.nn.functional.cross_entropy(network(images), labels)
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    loss.item()
    return steps * BATCH / (time.perf_counter() - started)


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


if __name__ == "__main__":
    main()
