"""What the GPU benchmarks share. With `--device cpu` each can be rehearsed, and its targets are then not judged."""

import argparse
import json
from contextlib import AbstractContextManager
from pathlib import Path

import torch

from benchmarks.harness import Json, embedded_service, report_of, succeeded
from benchmarks.targets import Verdicts, left_at_defaults
from models.core.validation import merged
from tuneyard import Client, Job

WHOLE_NETWORK = {"model": {"frozen": False}, "train": {"head_epochs": 0, "validate_every": 100_000}}
"""A spec for timing steps: the whole network trains from the first of them, and is validated only after the last."""


def gpu_parser(description: str, preset: str | None = "auto") -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--preset", default=preset)
    return parser


def gpu_verdicts(parser: argparse.ArgumentParser, arguments: argparse.Namespace, *fixed: str) -> Verdicts:
    """Targets apply on a GPU, with the default preset and the defaults of the `fixed` flags."""
    if arguments.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU here. To rehearse without one, pass --device cpu.")
    return Verdicts(left_at_defaults(parser, arguments, "device", "preset", *fixed))


def service_on(device: str) -> AbstractContextManager[Client]:
    return embedded_service(**({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}))


def training_on(device: str, client: Client, job: Job) -> Json:
    """The `training` section of the job's report, once it is certain that the job had the device."""
    training = report_of(client, job)["training"]
    if not all(name.startswith(device) for name in training["devices"]):
        raise RuntimeError(f"The job trained on {training['devices']}, not on {device}.")
    return training


def service_speed(folder: Path, task: str, pipeline: str, spec: Json, device: str) -> float:
    """Images a second of the whole network's steps, with their waits for data, at the peers' precision."""
    spec = merged(merged(WHOLE_NETWORK, spec), {"train": {"precision": "bf16" if device == "cuda" else "fp32"}})
    with service_on(device) as client:
        dataset = client.upload_dataset(folder, task)
        job = succeeded(client, client.submit("train", dataset_id=dataset.id, pipeline=pipeline, spec=spec).id)
        training = training_on(device, client, job)
    print(json.dumps({"training": training}), flush=True)
    return training["samples_per_second"]
