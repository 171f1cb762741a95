"""The supervisor's part of a job: fetch its inputs, have it run, and store its checkpoints and artifacts."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from models.core.contract import DatasetFiles, JobRequest, WeightPolicy
from models.core.errors import JobError, Rejected
from models.tasks import PIPELINES
from store.states import CPU, CUDA
from workers import inputs, sweeps
from workers.assignment import Assignment, Ending


def run_job(work: Assignment) -> Ending:
    job, settings, layout = work.lease.job, work.settings, work.layout
    # The job may have been submitted before its dataset's task was recognised.
    if job.pipeline in PIPELINES and (task := work.dataset().task) != PIPELINES[job.pipeline].task.name:
        raise JobError("wrong_task", f"{job.pipeline} can't use this {task} dataset. Upload it with another `task`.")
    inputs.fetch_dataset(work)
    sweep = work.job(job.parent_id) if job.trial is not None else None
    inputs.fetch_model(work, (sweep or job).parent_id, layout.parent)
    inputs.fetch_model(work, job.baseline_id, layout.baseline)
    inputs.fetch_checkpoint(work)
    request = JobRequest(
        action=job.action,
        pipeline=job.pipeline,
        spec=job.spec,
        dataset=DatasetFiles(layout.manifest, layout.files),
        output=layout.output,
        checkpoints=layout.checkpoints,
        cache=work.cache,
        parent=layout.parent if layout.parent.exists() else None,
        baseline=layout.baseline if job.baseline_id else None,
        weights=WeightPolicy(settings.weights_dir, settings.offline, settings.weight_publishers),
        devices=tuple(slot if slot.startswith(CUDA) else CPU for slot in job.slots),
        threads=work.threads * len(job.slots),
        memory_kills=job.memory_kills,
        overrides=job.overrides,
        trial=job.trial if sweep and sweep.spec["sweep"]["early_stopping"] else None,
    )
    work.journal.stage("starting")
    answers: dict[str, Callable[..., object]] = {"checkpoint": partial(_store_checkpoint, work)}
    if sweep:
        answers["trials"] = partial(sweeps.standings, work, sweep)
    try:
        ending = partial(work.lease.attempt.succeed, work.supervise(asdict(request), answers))
    except Rejected as verdict:
        ending = partial(work.lease.attempt.fail, verdict.code, verdict.message, verdict.metrics)
    for name, file in work.transfer.stage(sorted(layout.output.iterdir())).items():
        if name in inputs.MODELS and not settings.encryption_key:  # The next step of a chain often runs here too.
            work.transfer.to_cache(file)
    return ending


def _store_checkpoint(work: Assignment, names: list[str]) -> None:
    work.transfer.stage(work.layout.checkpoints / name for name in names)
    # The curves are written first, because the next attempt won't repeat the steps before this checkpoint.
    work.lease.patiently(work.journal.write)
    work.lease.patiently(work.lease.attempt.commit_checkpoint)
