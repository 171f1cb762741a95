"""How many workers each autoscaled pool should have, found by placing the ready jobs on paper.

A queue's length would not do: it leaves out running jobs, and says nothing of how many slots and workers a job needs.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from store import fleet
from store.cluster import Cluster
from store.database import Row
from store.settings import Pool
from store.states import CUDA, HOST, LIGHT, QUEUES
from store.tables import jobs

_SHAPE = jobs.c["project_id", "priority", "queue", "devices", "nodes"]
_READY: sa.Select[Any] = (
    sa.select(*_SHAPE, sa.func.count().label("alike"))
    .where(jobs.c.queue > "")  # As a range, it uses the index.
    .group_by(*_SHAPE)
    # Exports and checks come last, since they fit beside other jobs.
    .order_by(jobs.c.queue.in_([HOST, LIGHT]), jobs.c.priority.desc(), sa.func.min(jobs.c.seq))
)


@dataclass
class _Candidate:
    """A worker that runs, or one that its pool could start."""

    pool: str | None
    slots: Counter[str]
    free: Counter[str]
    wanted: bool


def wanted_workers(cluster: Cluster) -> dict[str, int]:
    """For each pool, its busy workers and those that ready jobs would use. Workers outside the pools fill first."""
    if not cluster.pools:
        return {}
    candidates = list(_candidates(cluster.workers, cluster.pools))
    running = cluster.running_jobs.copy()
    for job in cluster.db.execute(_READY).all():
        kinds = _kinds(job, job.queue, cluster)
        for _ in range(job.alike):
            at_limit = job.queue != LIGHT and running[job.project_id] >= (cluster.limit or math.inf)
            if at_limit or not _place(job, kinds, candidates):
                break
            running[job.project_id] += job.queue != LIGHT
    return {name: sum(worker.wanted for worker in candidates if worker.pool == name) for name in cluster.pools}


def must_start_workers(cluster: Cluster, job: Row, queue: str) -> bool:
    """Whether too few workers run that are large enough for the job, and the pools can make up the rest."""
    kinds = _kinds(job, queue, cluster)
    live = sum(max(map(worker.count, kinds)) >= job.devices for worker in cluster.workers)
    possible = sum(_room(worker.slots, kinds) >= job.devices for worker in _candidates(cluster.workers, cluster.pools))
    return live < job.nodes <= possible


def _kinds(job: Row, queue: str, cluster: Cluster) -> list[str]:
    """The kinds of slot that would take the job."""
    queue = fleet.kind_for(queue, job.devices, cluster.most_gpus)
    return [kind for kind in QUEUES if queue in QUEUES[kind]]


def _room(slots: Counter[str], kinds: list[str]) -> int:
    return max(slots[kind] for kind in kinds)


def _candidates(workers: list[fleet.Worker], pools: Mapping[str, Pool]) -> Iterator[_Candidate]:
    """An idle worker of a pool is no different from one that has yet to start."""
    busy: Counter[str] = Counter()
    for worker in workers:
        slots = Counter(slot.kind for slot in worker.slots)
        free = Counter(slot.kind for slot in worker.slots if not slot.busy)
        name = worker.name.rpartition("/")[0]
        if name not in pools and not worker.fault:
            yield _Candidate(None, slots, free, wanted=True)
        elif name in pools and free != slots:
            busy[name] += 1
            yield _Candidate(name, slots, free, wanted=True)
    for name, pool in pools.items():
        for _ in range(pool.max_workers - busy[name]):
            yield _Candidate(name, Counter(pool.slots), Counter(pool.slots), wanted=False)


def _place(job: Row, kinds: list[str], candidates: list[_Candidate]) -> bool:
    """Take slots for the job, and say whether they were free. A job that could never run takes none."""

    def cost(worker: _Candidate) -> tuple[int, ...]:
        return (
            _room(worker.free, kinds) < job.devices,
            not worker.wanted,
            worker.slots[CUDA],
            _room(worker.slots, kinds),
        )

    able = [worker for worker in candidates if _room(worker.slots, kinds) >= job.devices]
    # A GPU worker is started for a job that needs no GPU only if nothing else can run it.
    if job.queue in (HOST, LIGHT):
        able = [worker for worker in able if worker.wanted or not worker.slots[CUDA]] or able
    if len(able) < job.nodes:
        return False
    # A gang that waits for busy workers keeps the others too. Otherwise there might never be enough at once.
    chosen = sorted(able, key=cost)[: job.nodes]
    were_free = all(_room(worker.free, kinds) >= job.devices for worker in chosen)
    for worker in chosen:
        worker.wanted = True
        worker.free[max(kinds, key=worker.free.__getitem__)] -= job.devices
    return were_free
