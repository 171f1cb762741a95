"""The statuses of jobs and datasets, and the moves that a job may make."""

from enum import StrEnum


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


class DatasetStatus(StrEnum):
    CHECKING = "checking"
    READY = "ready"
    INVALID = "invalid"


class Request(StrEnum):
    """What a user has asked of a running job. It is stored, so it outlives the worker."""

    CANCEL = "cancel"
    PAUSE = "pause"


FINAL = (Status.SUCCEEDED, Status.FAILED, Status.CANCELLED)
UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.PAUSED)

MOVES = {
    Status.QUEUED: (Status.RUNNING, Status.PAUSED, Status.FAILED, Status.CANCELLED),
    Status.RUNNING: (Status.QUEUED, Status.PAUSED, *FINAL),
    Status.PAUSED: (Status.QUEUED, Status.FAILED, Status.CANCELLED),
}

SETBACKS = ("disk_full", "storage_full", "store_missing", "unavailable", "wrong_key", "path_not_mounted")
"""The codes of faults of a worker or of storage. They end an attempt, and are never held against its job."""

CHECK = "check"
"""The action of the job that checks a dataset. Users never see it as a job."""

SWEEP = "sweep"
LIGHT_ACTIONS = (CHECK, SWEEP)
"""They run in light slots, and don't count towards a project's limits."""
MODEL_MAKERS = ("train", "prune", "distill", SWEEP)
MODEL_HOLDERS = (*MODEL_MAKERS, "export")
AWAITING_TRIALS = "trials"
"""The stage of a sweep between its steps. Its `progress.step` then counts the trials that it has seen end."""

CPU, CUDA, AUTO, HOST, LIGHT = "cpu", "cuda", "auto", "host", "light"
"""The queues. All but AUTO are also kinds of slot. HOST has the jobs that would leave a GPU idle."""
DEVICES = (CPU, CUDA)
"""The kinds of slot that train."""
QUEUES = {CPU: (CPU, AUTO, HOST), CUDA: (CUDA, AUTO), HOST: (HOST,), LIGHT: (LIGHT,)}
"""The queues that each kind of slot takes its jobs from."""
