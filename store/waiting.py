"""Why a queued job has not started."""

from collections.abc import Sequence

import sqlalchemy as sa

from store import autoscaling, fleet, lifecycle
from store.cluster import Cluster, place_in_project
from store.database import Row
from store.states import AUTO, CPU, CUDA, HOST, LIGHT, LIGHT_ACTIONS, QUEUES, Status

_NOUNS = {CUDA: "GPU", CPU: "CPU slot", HOST: "host slot", LIGHT: "slot for dataset checks and sweeps"}


def waiting_reason(cluster: Cluster, job: Row) -> str | None:
    if job.status != Status.QUEUED:
        return None
    if job.queue is None:
        try:
            found = lifecycle.blocker(cluster.db, job)
        except sa.exc.NoResultFound:  # The job has ended since it was read, and what it needed is deleted.
            return None
        if found:
            return found[1]
    queue = job.queue or lifecycle.queue_of(cluster.db, job)
    if cluster.pools and autoscaling.must_start_workers(cluster, job, queue):
        return _held_by_limit(cluster, job) or "Waiting for the autoscaler to start workers that can run it."
    if not cluster.workers:
        return "No worker is running. Start one with `tuneyard worker`."
    possible = [kind for kind in _NOUNS if queue in QUEUES[kind]]
    kinds = [kind for kind in possible if cluster.most(kind) >= job.devices]
    if not kinds:
        advice = " TUNEYARD_CPU_SLOTS gives a worker more." if CPU in possible else ""
        return f"No worker has {_amount(job.devices, possible)}.{advice}"
    if queue == AUTO:
        kinds = [fleet.kind_for(queue, job.devices, cluster.most(CUDA))]
    gangs = [(kind, group) for kind in kinds for group in cluster.gangs(job, kind)]
    if not gangs:
        return _no_worker_can(cluster, job, kinds)
    if reason := _held_by_limit(cluster, job):
        return reason
    if all(sum(len(worker.free(kind)) >= job.devices for worker in group) < job.nodes for kind, group in gangs):
        where = f" on each of {job.nodes} workers" if job.nodes > 1 else ""
        return f"Waiting for {_amount(job.devices, kinds)} to be free{where}."
    return "Waiting for its turn: jobs go in order of priority, then of their projects' shares, then of age."


def _held_by_limit(cluster: Cluster, job: Row) -> str | None:
    if job.action not in LIGHT_ACTIONS and job.project_id in cluster.last_admitted:
        last = cluster.last_admitted[job.project_id]
        if last is None:
            return f"The project is at its limit of running jobs, which is {cluster.limit}."
        if place_in_project(job) > place_in_project(last):
            return f"The project may run {cluster.limit} at once, and its last place is kept for job {last.id}."
    return None


def _no_worker_can(cluster: Cluster, job: Row, kinds: Sequence[str]) -> str:
    large = [worker for worker in cluster.workers if any(worker.count(kind) >= job.devices for kind in kinds)]
    if len(large) < job.nodes:
        return (
            f"It needs {job.nodes} workers with {_amount(job.devices, kinds)} each, and the cluster has {len(large)}. "
            "Start more, or submit it with a lower train.nodes."
        )
    for worker in large:
        if obstacle := worker.obstacle(job):
            return f"Worker {worker.name} can't run it. {obstacle}"
    return (
        f"No {job.nodes} workers can train together. They need the same release, and on different machines a "
        "TUNEYARD_WORKER_ADDRESS that isn't loopback."
    )


def _amount(count: int, kinds: Sequence[str]) -> str:
    return " or ".join(f"a {_NOUNS[kind]}" if count == 1 else f"{count} {_NOUNS[kind]}s" for kind in kinds)
