"""The work of a job's process: one action of `models`."""

import os

from pydantic import TypeAdapter

from models import actions
from models.core.contract import JobRequest, Json, Reporter

_REQUEST = TypeAdapter(JobRequest)
preload = actions.preload


def work(payload: Json, reporter: Reporter) -> Json:
    if set(payload["devices"]) == {"cpu"}:
        # PyTorch starts CUDA for small things wherever it sees a GPU. That takes memory on one that belongs to another
        # job, and fails on one that the worker has skipped.
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    return actions.run(_REQUEST.validate_python(payload), reporter)
