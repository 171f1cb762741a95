"""The service's replies as typed records.

A newer service may send more fields, which stay in `raw`, and more statuses, which count as unfinished.
"""

import dataclasses
import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import datetime
from types import UnionType
from typing import Any, Self, cast, get_args, get_origin, get_type_hints

Json = dict[str, Any]

FINAL_STATUSES = frozenset({"succeeded", "failed", "cancelled"})


@dataclass(frozen=True, kw_only=True)
class Record:
    raw: Json = field(default_factory=dict, repr=False, compare=False)
    """The reply as it arrived."""

    @classmethod
    def from_json(cls, raw: Json) -> Self:
        known = {name: _converted(kind, raw.get(name)) for name, kind in _kinds(cast(Hashable, cls)).items()}
        return cls(**known, raw=raw)


@functools.cache
def _kinds(record: type) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {item.name: hints[item.name] for item in dataclasses.fields(record) if item.name != "raw"}


def _converted(kind: Any, value: Any) -> Any:
    if get_origin(kind) is list:
        return [_converted(get_args(kind)[0], item) for item in value or []]
    if get_origin(kind) is dict:
        return value or {}
    if value is None:
        return None
    if isinstance(kind, UnionType):
        return _converted(get_args(kind)[0], value)
    if kind is datetime:
        return datetime.fromisoformat(value)
    return kind.from_json(value) if isinstance(kind, type) and issubclass(kind, Record) else value


@dataclass(frozen=True)
class Failure(Record):
    code: str
    message: str


@dataclass(frozen=True)
class Finding(Record):
    severity: str
    code: str
    file: str | None
    message: str


@dataclass(frozen=True)
class Dataset(Record):
    id: str
    name: str | None
    status: str
    waiting_reason: str | None
    progress: float | None
    task: str
    format: str | None
    options: Json
    path: str | None
    classes: list[str]
    splits: dict[str, int]
    findings: list[Finding]
    """Empty in lists, which have only their counts."""
    finding_counts: dict[str, int]
    error: Failure | None
    sha256: str | None
    size: int | None
    created_at: datetime
    finished_at: datetime | None
    base_id: str | None = None

    @property
    def finished(self) -> bool:
        return self.status in ("ready", "invalid")


@dataclass(frozen=True)
class Progress(Record):
    fraction: float
    stage: str | None
    step: int | None
    epoch: int | None
    eta_seconds: float | None


@dataclass(frozen=True)
class Job(Record):
    id: str
    action: str
    pipeline: str | None
    dataset_id: str | None
    parent_id: str | None
    name: str | None
    chain: list[str]
    chain_status: str
    spec: Json
    resolved_spec: Json | None
    status: str
    requested: str | None
    waiting_reason: str | None
    attempt: int
    progress: Progress
    metrics: dict[str, float | None]
    error: Failure | None
    priority: int
    device: str
    time_limit_seconds: float | None
    webhook_url: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    baseline_id: str | None = None
    trial: int | None = None
    alias: str | None = None

    @property
    def finished(self) -> bool:
        return self.status in FINAL_STATUSES

    @property
    def chain_finished(self) -> bool:
        return self.chain_status in FINAL_STATUSES


@dataclass(frozen=True)
class PlannedStep(Record):
    action: str
    pipeline: str | None
    spec: Json


@dataclass(frozen=True)
class Plan(PlannedStep):
    """What a request would run."""

    then: list[PlannedStep]
    warnings: list[str]


@dataclass(frozen=True)
class Event(Record):
    id: int
    severity: str
    code: str
    message: str
    status: str
    attempt: int
    created_at: datetime


@dataclass(frozen=True)
class CurvePoint(Record):
    step: int
    epoch: int
    values: dict[str, float | None]


@dataclass(frozen=True)
class Artifact(Record):
    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class Pipeline(Record):
    name: str
    task: str
    summary: str
    default: bool
    formats: list[str]
    metrics: list[str]
    actions: list[str]
    presets: dict[str, Json]
    schemas: dict[str, Json]
    dataset_options: Json


@dataclass(frozen=True)
class Worker(Record):
    id: str
    name: str
    version: str
    stopping: bool
    devices: list[Json]
    job_ids: list[str]
    started_at: datetime
    last_seen_at: datetime


@dataclass(frozen=True)
class Limits(Record):
    max_upload_bytes: int
    max_unpacked_bytes: int
    max_entries: int
    max_image_pixels: int
    max_json_bytes: int
    max_json_depth: int
    max_queued_jobs: int
    max_running_jobs: int | None


@dataclass(frozen=True)
class AliasMove(Record):
    job_id: str | None
    moved_by: str | None
    created_at: datetime


@dataclass(frozen=True)
class Alias(Record):
    name: str
    job_id: str
    updated_at: datetime
    history: list[AliasMove]
    """The latest moves, newest first. Empty in lists."""


@dataclass(frozen=True)
class ImportedSpec(Record):
    pipeline: str
    spec: Json
    other_specs: dict[str, Json]
    dataset_options: Json
    mapped: list[Json]
    unmapped: list[Json]
