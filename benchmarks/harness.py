"""Times a dataset's way through the HTTP API to a downloaded ONNX file. Other benchmarks build on it.

python -m benchmarks.harness FOLDER_OR_ARCHIVE TASK [--pipeline NAME] [--spec JSON] [--options JSON]
"""

import argparse
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from models.core.contract import WeightPolicy
from store.settings import Settings
from tests.support.pictures import class_folders
from tests.support.service import Service
from tuneyard import Client, Dataset, Job

Json = dict[str, Any]
FAST = {"preset": "fast"}


@dataclass(frozen=True)
class Result:
    onnx: Path
    """The export's other artifacts lie beside it."""
    dataset: Dataset
    train: Job
    export: Job
    seconds: dict[str, float]
    """Of upload, check, train, export and download, and their total."""

    @property
    def metrics(self) -> dict[str, float | None]:
        """The scores of the ONNX file, from onnxruntime on the validation split."""
        return self.export.metrics


@contextmanager
def embedded_service(**settings: object) -> Iterator[Client]:
    """A client of a started `tuneyard serve` with an empty feature cache."""
    kept = {name: os.environ.get(f"TUNEYARD_{name.upper()}") for name in ("weights_dir", "offline", "threads")}
    with (
        TemporaryDirectory(prefix="tuneyard-benchmark-") as scratch,
        Service(Path(scratch, "home"), **(kept | settings)) as service,
        service.client() as client,
    ):
        service.until(client.workers, "its worker started")
        # Until a worker has run a job, it may still be importing PyTorch.
        dataset = client.upload_dataset(class_folders(Path(scratch, "pictures")), "classification")
        succeeded(client, client.submit("train", dataset_id=dataset.id, spec={"preset": "tiny"}).id)
        yield client


def weight_policy() -> WeightPolicy:
    """For work in this process: weights come from where the embedded service finds them."""
    settings = Settings()
    return WeightPolicy(settings.weights_dir, settings.offline)


def train_and_export(
    client: Client,
    source: Path | str | Dataset,
    task: str,
    output: Path | str,
    *,
    pipeline: str | None = None,
    spec: Json | None = None,
    options: Json | None = None,
    format: str | None = None,
) -> Result:
    """`source` is a folder, an archive, or the dataset of an earlier result. Any failure raises, with its cause."""
    seconds: dict[str, float] = {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[stage] = time.perf_counter() - began

    with timed("total"):
        with timed("upload"):
            if not isinstance(source, Dataset):
                source = client.upload_dataset(source, task, format=format, options=options)
        with timed("check"):
            dataset = client.wait_for_dataset(source.id)
        if dataset.status != "ready":
            raise RuntimeError(f"The dataset is {dataset.status}: {dataset.raw['error']}")
        with timed("train"):
            job = client.submit(
                "train", dataset_id=dataset.id, pipeline=pipeline, spec=spec, then=[{"action": "export"}]
            )
            train = succeeded(client, job.id)
        with timed("export"):
            export = succeeded(client, job.chain[0])
        with timed("download"):
            onnx = client.download(export.id, "model.onnx", Path(output, "model.onnx"))
    for artifact in client.artifacts(export.id):
        if artifact.name != onnx.name:
            client.download(export.id, artifact.name, onnx.parent)
    return Result(onnx, dataset, train, export, seconds)


def succeeded(client: Client, job_id: str) -> Job:
    job = client.wait(job_id)
    if job.status != "succeeded":
        raise RuntimeError(f"The {job.action} job is {job.status}: {job.error}\n{client.logs(job.id)[-4000:]}")
    return job


def report_of(client: Client, job: Job) -> Json:
    with TemporaryDirectory() as folder:
        return json.loads(client.download(job.id, "report.json", folder).read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time a dataset's way to a downloaded ONNX file.")
    parser.add_argument("source", type=Path)
    parser.add_argument("task")
    parser.add_argument("--pipeline")
    parser.add_argument("--spec", type=json.loads)
    parser.add_argument("--options", type=json.loads)
    arguments = vars(parser.parse_args())
    with embedded_service() as client, TemporaryDirectory() as output:
        result = train_and_export(client, output=output, **arguments)
        within = {"train": report_of(client, result.train)["training"], "export": report_of(client, result.export)}
    seconds = {stage: round(spent, 2) for stage, spent in result.seconds.items()}
    parts = {f"{stage}_seconds": report["seconds"] for stage, report in within.items()}
    print(json.dumps({"metrics": result.metrics, "seconds": seconds, **parts}))


if __name__ == "__main__":
    main()
