"""Tuneyard's Python client. The command line is in `tuneyard.cli`."""

from tuneyard.client import Client
from tuneyard.errors import ApiError, CorruptDownload, TuneyardError, Unreachable, WaitTimeout
from tuneyard.records import (
    Alias,
    Artifact,
    CurvePoint,
    Dataset,
    Event,
    Finding,
    ImportedSpec,
    Job,
    Limits,
    Pipeline,
    Plan,
    Worker,
)

__version__ = "0.1.0"

__all__ = [
    "Alias",
    "ApiError",
    "Artifact",
    "Client",
    "CorruptDownload",
    "CurvePoint",
    "Dataset",
    "Event",
    "Finding",
    "ImportedSpec",
    "Job",
    "Limits",
    "Pipeline",
    "Plan",
    "TuneyardError",
    "Unreachable",
    "WaitTimeout",
    "Worker",
]
