"""`convert`: a dataset in another format, as its task's converter writes it."""

import json
from collections.abc import Callable
from zipfile import ZipFile

from models.core.config import FORMAT_VERSION
from models.core.contract import REPORT_FILE, JobRequest, Json, Metrics, Reporter
from models.data.dataset import Dataset
from models.tasks import TASKS

DATASET_FILE = "dataset.zip"
Writer = Callable[[Dataset, Json, ZipFile, Reporter], Json]
"""Takes the job's spec, fills the archive, and returns its part of the report."""


def convert(request: JobRequest, reporter: Reporter) -> Metrics:
    reporter.resolved(request.spec)
    dataset = Dataset(request.dataset)
    manifest = dataset.manifest
    write: Writer = TASKS[manifest.task].load("formats.convert").write
    with ZipFile(request.output / DATASET_FILE, "w", strict_timestamps=False) as archive:
        written = write(dataset, request.spec, archive, reporter)
    report = {
        "format_version": FORMAT_VERSION,
        "action": request.action,
        "task": manifest.task,
        "classes": manifest.classes,
        **written,
        "dataset": {"sha256": dataset.sha256, "splits": manifest.splits()},
    }
    (request.output / REPORT_FILE).write_text(json.dumps(report, indent=2, ensure_ascii=False) + "\n", "utf-8")
    return {}
