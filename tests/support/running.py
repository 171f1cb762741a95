"""Small training jobs on a live service, and the processes that run them."""

import resource
from contextlib import suppress

import psutil

from tests.support import warm
from tests.support.servers import until


def small_spec(epochs=20, seed=0, **train):
    """For `class_folders`: two steps an epoch, with a checkpoint after each, so a fault always finds one under way."""
    train = {"epochs": epochs, "checkpoint_seconds": 0, "validate_every": 5, **train}
    return {"preset": "tiny", "seed": seed, "data": {"batch_size": 12}, "train": train}


ENDLESS = small_spec(100_000, checkpoint_seconds=600)


def ready_dataset(client, folder):
    dataset = client.wait_for_dataset(client.upload_dataset(folder, "classification").id, timeout=300)
    assert dataset.status == "ready", dataset.error
    return dataset.id


def in_training(client, job_id, attempt=1):
    """The job, once that attempt or a later one has done a few steps of its own."""

    def seen():
        job = client.job(job_id)
        assert not job.finished, (job.status, job.error)
        return job if job.status == "running" and job.attempt >= attempt else None

    # Until an attempt reports, the job shows the progress of the one before it.
    first = until(seen, "the job to start", 300, 0.02)
    inherited = (first.progress.step or 0) if attempt > 1 else 0
    return until(lambda: (job := seen()) and (job.progress.step or 0) > inherited + 2 and job, "training", 300, 0.02)


def ended(client, job_id, status="succeeded"):
    job = client.wait(job_id, timeout=400)
    assert job.status == status, (job.error, [event.message for event in client.events(job_id)], client.logs(job_id))
    return job


def weights_of(client, job_id):
    """The hash of the job's model, once it has succeeded. Equal tensors make equal files."""
    ended(client, job_id)
    return next(artifact.sha256 for artifact in client.artifacts(job_id) if artifact.name == "model.safetensors")


def events_of(client, job_id, code):
    return [event for event in client.events(job_id) if event.code == code]


def fork_server(supervisor_pid):
    """The process that a worker forks its jobs from."""
    for child in psutil.Process(supervisor_pid).children():
        with suppress(psutil.Error):
            if {"workers.process.server", "workers.process.job"} <= set(child.cmdline()):
                return child
    with suppress(KeyError, psutil.Error):
        return psutil.Process(warm.started_by(supervisor_pid)["workers.process.job"])
    return None


def descendants(supervisor_pid):
    """Every process that a worker has started, and all that those have."""
    found = set(psutil.Process(supervisor_pid).children(recursive=True))
    for pid in warm.started_by(supervisor_pid).values():
        with suppress(psutil.Error):
            found |= {server := psutil.Process(pid), *server.children(recursive=True)}
    return list(found)


def job_processes(supervisor_pid):
    """The main process of each job that a worker is running. Its parent is its guard."""
    with suppress(psutil.Error):
        if server := fork_server(supervisor_pid):
            return [job for guard in server.children() for job in guard.children()]
    return []


def limit_files(process, size=resource.RLIM_INFINITY):
    """Past this size a write fails as on a full disk, and no privilege is needed to set it."""
    process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
