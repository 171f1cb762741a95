"""The supervisor's part of a job: fetch its inputs, have it run, and store its checkpoints and artifacts."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from models.core.contract import DatasetFiles, JobRequest, WeightPolicy
from models.core.errors import JobError, Rejected
from models.tasks import PIPELINES
from store.states import CPU, CUDA
from workers import gang, inputs, sweeps
from workers.context import AttemptContext, Finalizer


def run_job(context: AttemptContext) -> Finalizer:
    attempt, job, settings, layout = context.lease.attempt, context.lease.job, context.settings, context.layout
    # The job may have been submitted before its dataset's task was recognised.
    if job.pipeline in PIPELINES and (task := context.dataset().task) != PIPELINES[job.pipeline].task.name:
        raise JobError("wrong_task", f"{job.pipeline} can't use this {task} dataset. Upload it with another `task`.")
    inputs.fetch_dataset(context)
    sweep = context.job(job.parent_id) if job.trial is not None else None
    inputs.fetch_model(context, (sweep or job).parent_id, layout.parent)
    inputs.fetch_model(context, job.baseline_id, layout.baseline)
    inputs.fetch_checkpoint(context)
    request = JobRequest(
        action=job.action,
        pipeline=job.pipeline,
        spec=job.spec,
        dataset=DatasetFiles(layout.manifest, layout.files),
        output=layout.output,
        checkpoints=layout.checkpoints,
        cache=context.cache,
        parent=layout.parent if layout.parent.exists() else None,
        baseline=layout.baseline if job.baseline_id else None,
        weights=WeightPolicy(settings.weights_dir, settings.offline, settings.weight_publishers),
        devices=tuple(slot if slot.startswith(CUDA) else CPU for slot in attempt.slots),
        threads=context.threads * len(attempt.slots),
        memory_kills=job.memory_kills,
        overrides=job.overrides,
        trial=job.trial if sweep and sweep.spec["sweep"]["early_stopping"] else None,
        node=gang.find_node(context),
    )
    context.reports.stage("starting")
    handlers: dict[str, Callable[..., object]] = {"checkpoint": partial(_store_checkpoint, context)}
    handlers["listening"] = lambda port: context.lease.with_retries(partial(attempt.open_rendezvous, port))
    if sweep:
        handlers["trials"] = partial(sweeps.trial_states, context, sweep)
    try:
        finalize = partial(attempt.succeed, context.supervise(asdict(request), handlers))
    except Rejected as verdict:
        finalize = partial(attempt.fail, verdict.code, verdict.message, verdict.metrics)
    for name, file in context.transfer.stage(sorted(layout.output.iterdir())).items():
        if name in inputs.MODELS and not settings.encryption_key:  # The next step of a chain often runs here too.
            context.transfer.to_cache(file)
    return finalize


def _store_checkpoint(context: AttemptContext, names: list[str]) -> None:
    context.transfer.stage(context.layout.checkpoints / name for name in names)
    # The curves are written first, because the next attempt won't repeat the steps before this checkpoint.
    context.lease.with_retries(context.reports.write)
    context.lease.with_retries(context.lease.attempt.commit_checkpoint)
