"""Submitting, reading and controlling jobs."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import Body, Query, Response
from pydantic import BeforeValidator

from service.context import Caller, JobId
from service.problems import documented
from service.shapes import Cursor, Failure, IdempotencyKey, Json, Limit, Page, Reply, Wait, keyed_router
from service.submission import JobIn, plan
from store import aliases, jobs
from store.idempotency import Idempotency
from store.states import FINAL, Status

router = keyed_router("jobs")

_NEVER_NULL = BeforeValidator(lambda value: {} if value is None else value)
_EXAMPLE = {"action": "train", "dataset_id": "…", "spec": {"preset": "fast"}, "then": [{"action": "export"}]}


class Progress(Reply):
    fraction: float = 0
    stage: str | None = None
    step: int | None = None
    epoch: int | None = None
    eta_seconds: float | None = None


class Job(Reply):
    id: str
    action: str
    pipeline: str | None
    dataset_id: str
    parent_id: str | None
    baseline_id: str | None
    """The job that an evaluation compares with."""
    trial: int | None
    """For a sweep's trial, its number from 0. Its parent is the sweep."""
    alias: str | None
    """The alias that the job moves if it succeeds."""
    name: str | None
    status: str
    """`queued`, `running` or `paused`; or final: `succeeded`, `failed` or `cancelled`."""
    requested: str | None
    """A `cancel` or `pause` that the running job has yet to act on."""
    waiting_reason: str | None
    chain: list[str]
    """The jobs that `then` made, in order."""
    chain_status: str
    """`succeeded` only when this job and all of its chain have."""
    attempt: int
    progress: Annotated[Progress, _NEVER_NULL]
    metrics: Annotated[dict[str, float | None], _NEVER_NULL]
    error: Failure | None
    priority: int
    device: str
    time_limit_seconds: float | None
    webhook_url: str | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    spec: Json
    """The request laid over its preset's defaults, as frozen at submission."""
    resolved_spec: Json | None
    """From the first start on, the spec with the values that depend on the data."""


class PlannedStep(Reply):
    action: str
    pipeline: str | None
    spec: Json


class Plan(PlannedStep):
    then: list[PlannedStep]
    warnings: list[str]


@router.post(
    "/v1/jobs",
    status_code=202,
    response_model=None,
    responses={
        202: {"model": Job, "description": "Queued"},
        200: {"model": Plan, "description": "What a dry run would queue"},
        **documented(400, 415, 429, 507),
    },
)
def submit_job(
    caller: Caller,
    request: Annotated[JobIn, Body(examples=[_EXAMPLE])],
    response: Response,
    dry_run: Annotated[bool, Query(description="Check and complete the request, and queue nothing.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> Job | Plan:
    """Queue a job and the steps of its `then`. Its dataset or parent may still be unfinished."""
    store, project_id = caller.store, caller.project_id
    if dry_run:
        chain = plan(store, project_id, request, dry_run=True)
        first, *rest = map(PlannedStep.model_validate, chain.steps)
        response.status_code = 200
        return Plan(**dict(first), then=rest, warnings=chain.warnings)
    once = Idempotency(idempotency_key, request.model_dump(exclude_unset=True)) if idempotency_key else None
    # A repeat is answered before it is checked: its dataset may be gone by now.
    job = jobs.replay(store, project_id, once) if once else None
    job = job or jobs.submit(store, project_id, plan(store, project_id, request, dry_run=False).steps, once)
    response.headers["Location"] = f"/v1/jobs/{job.id}"
    return Job.model_validate(job)


@router.get("/v1/jobs")
def list_jobs(
    caller: Caller,
    status: Status | None = None,
    action: str | None = None,
    pipeline: str | None = None,
    dataset_id: str | None = None,
    parent_id: str | None = None,
    name: str | None = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Page[Job]:
    """Newest first. Filters match exactly."""
    parent_id = parent_id and aliases.resolve(caller.store, caller.project_id, parent_id)
    filters = {"action": action, "pipeline": pipeline, "dataset_id": dataset_id, "parent_id": parent_id, "name": name}
    page = jobs.page(caller.store, caller.project_id, status=status, limit=limit, cursor=cursor, **filters)
    return Page[Job].model_validate(page)


@router.get("/v1/jobs/{job_id}")
async def get_job(
    caller: Caller,
    job_id: JobId,
    wait: Wait = 0,
    until: Annotated[Literal["job", "chain"], Query(alias="for", description="Whose status to wait for.")] = "job",
) -> Job:
    def done(job: jobs.Job) -> bool:
        return (job.chain_status if until == "chain" else job.status) in FINAL

    return Job.model_validate(await caller.wait(jobs.get, job_id, done, wait))


@router.post("/v1/jobs/{job_id}/cancel", status_code=202, responses=documented(409))
def cancel_job(caller: Caller, job_id: JobId) -> Job:
    """The job ends as `cancelled`, and the jobs that wait for it fail."""
    return Job.model_validate(jobs.cancel(caller.store, caller.project_id, job_id))


@router.post("/v1/jobs/{job_id}/pause", status_code=202, responses=documented(409))
def pause_job(caller: Caller, job_id: JobId) -> Job:
    """A running job saves a checkpoint and frees its devices."""
    return Job.model_validate(jobs.pause(caller.store, caller.project_id, job_id))


@router.post("/v1/jobs/{job_id}/resume", status_code=202, responses=documented(409))
def resume_job(caller: Caller, job_id: JobId) -> Job:
    """A paused job is queued again, and goes on from its checkpoint."""
    return Job.model_validate(jobs.resume(caller.store, caller.project_id, job_id))


@router.delete("/v1/jobs/{job_id}", status_code=204, responses=documented(409))
def delete_job(caller: Caller, job_id: JobId) -> None:
    """Delete a finished job that no unfinished one and no alias needs, with its events, log and artifacts."""
    jobs.delete(caller.store, caller.project_id, job_id)
