"""Which job a free slot takes, and why a job has not been taken."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import sqlalchemy as sa

from store import fleet, lifecycle
from store.database import NOW, Row
from store.handle import Store
from store.states import AUTO, CPU, CUDA, HOST, LIGHT, LIGHT_ACTIONS, QUEUES, Status
from store.tables import jobs, projects

_NOUNS = {CUDA: "GPU", CPU: "CPU slot", HOST: "host slot", LIGHT: "slot for dataset checks and sweeps"}
_BEST = (
    sa.select(jobs)
    .where(
        jobs.c.queue == sa.bindparam("queue"),
        jobs.c.devices.between(sa.bindparam("fewest"), sa.bindparam("total")),
        (jobs.c.devices <= sa.bindparam("free"))
        | jobs.c.reserved_by.is_(None)
        | (jobs.c.reserved_by == sa.bindparam("worker")),
    )
    .order_by(jobs.c.priority.desc(), jobs.c.seq)
    .limit(1)
)
# The order keeps Postgres on the index: otherwise it may hope to meet a ready job early in a scan of the whole table.
_ANY_READY = (
    sa.select(jobs.c.queue)
    .where(jobs.c.queue.in_(sa.bindparam("queues", expanding=True)))
    .order_by(jobs.c.queue)
    .limit(1)
)
_RESERVED = sa.select(
    jobs.c.id, jobs.c.project_id, jobs.c.priority, jobs.c.seq, jobs.c.reserved_by, jobs.c.reserved_kind
).where(jobs.c.reserved_by > "")  # As a range, it uses the index.


class Cluster:
    """The workers and running jobs at one moment, read only if they are needed."""

    def __init__(self, store: Store, db: sa.Connection) -> None:
        self._limit = store.settings.max_running_jobs
        self._db = db

    @cached_property
    def _running(self) -> list[Row]:
        return fleet.running(self._db)

    @cached_property
    def workers(self) -> list[fleet.Worker]:
        return [worker for worker in fleet.live(self._db, self._running) if not worker.stopping]

    @cached_property
    def reserved(self) -> list[Row]:
        """The jobs for which a worker is keeping slots free, best first."""
        return sorted(self._db.execute(_RESERVED), key=_rank)

    @cached_property
    def _last_admitted(self) -> dict[int, Row | None]:
        """For each project at its limit of running jobs, the last reserved job that may still start, if any.

        A reserved job counts towards the limit. Otherwise the project's small jobs could keep it at its
        limit on other workers, and the large one would never start.
        """
        if self._limit is None:
            return {}
        taken = Counter(job.project_id for job in self._running if job.action not in LIGHT_ACTIONS)
        last: dict[int, Row | None] = {project_id: None for project_id, count in taken.items() if count >= self._limit}
        for job in self.reserved:
            taken[job.project_id] += 1
            if taken[job.project_id] == self._limit:
                last[job.project_id] = job
        return last

    def best_within_limits(self) -> sa.Select:
        """The query for the best job. With a project at its limit it asks per project, not to scan that one's queue."""
        if not self._last_admitted:
            return _BEST
        full = [project_id for project_id, last in self._last_admitted.items() if last is None]
        own = _BEST.with_only_columns(jobs.c.seq).where(jobs.c.project_id == projects.c.id, *self._within_limits())
        firsts = sa.select(own.correlate(projects).scalar_subquery()).where(projects.c.id.not_in(full))
        return sa.select(jobs).where(jobs.c.seq.in_(firsts))

    def _within_limits(self) -> Iterator[sa.ColumnElement[bool]]:
        for project_id, last in self._last_admitted.items():
            allowed = jobs.c.project_id != project_id
            if last is not None:
                allowed |= jobs.c.priority > last.priority
                allowed |= (jobs.c.priority == last.priority) & (jobs.c.seq <= last.seq)
            yield allowed

    def most(self, kind: str) -> int:
        return max((worker.count(kind) for worker in self.workers), default=0)

    def waiting_reason(self, job: Row) -> str | None:
        if job.status != Status.QUEUED:
            return None
        if job.queue is None:
            try:
                found = lifecycle.blocker(self._db, job)
            except sa.exc.NoResultFound:  # The job has ended since it was read, and what it needed is deleted.
                return None
            if found:
                return found[1]
        if not self.workers:
            return "No worker is running. Start one with `tuneyard worker`."
        if not any(worker.slots for worker in self.workers):  # A worker lists no slots only if its disk is full.
            return "Every worker's disk is full. Free some space under TUNEYARD_HOME."
        queue = job.queue or lifecycle.queue_of(self._db, job)
        possible = [kind for kind in _NOUNS if queue in QUEUES[kind]]
        kinds = [kind for kind in possible if self.most(kind) >= job.devices]
        if queue == AUTO and CUDA in kinds:
            kinds = [CUDA]
        if not kinds:
            wanted = _amount(job.devices, possible)
            if not all(worker.slots for worker in self.workers):
                return f"No worker with free disk space has {wanted}. Free some under TUNEYARD_HOME."
            return f"No worker has {wanted}." + (" TUNEYARD_CPU_SLOTS gives a worker more." if CPU in possible else "")
        if job.action not in LIGHT_ACTIONS and job.project_id in self._last_admitted:
            last = self._last_admitted[job.project_id]
            if last is None:
                return f"The project is at its limit of running jobs, which is {self._limit}."
            if _rank(job) > _rank(last):
                return f"The project may run {self._limit} at once, and its last place is kept for job {last.id}."
        free = [Counter(slot.kind for slot in worker.slots if not slot.busy) for worker in self.workers]
        if all(counts[kind] < job.devices for counts in free for kind in kinds):
            return f"Waiting for {_amount(job.devices, kinds)} to be free."
        return "Waiting for its turn: jobs go in order of priority, then age."


def claim(store: Store, worker_id: str, worker_name: str, kind: str, free: Sequence[str], total: int) -> Row | None:
    """Start the best ready job on some of the `free` slots, out of the worker's `total` of that kind.

    If the best job needs more slots than are free, the worker takes nothing, so that small jobs can't starve it. Only
    one worker reserves its slots for a job, and any other that has room may still take it.
    """
    queues = QUEUES[kind]
    with store.db.read() as db:
        if db.scalar(_ANY_READY, {"queues": queues}) is None:
            return None
    with store.db.exclusive() as db:
        cluster = Cluster(store, db)
        limits = {"worker": worker_id, "free": len(free), "total": total}
        best = _BEST if kind == LIGHT else cluster.best_within_limits()
        candidates: list[sa.Row] = []
        for queue in queues:
            # A job that may run anywhere waits for a GPU if the cluster has enough: on a CPU it could take days.
            fewest = cluster.most(CUDA) + 1 if (kind, queue) == (CPU, AUTO) else 1
            if fewest <= total:
                candidates += db.execute(best, {"queue": queue, "fewest": fewest, **limits}).all()
        job = min(candidates, key=_rank, default=None)
        for held in cluster.reserved:
            # This worker no longer waits for the job that it had reserved, so another may reserve it.
            if (held.reserved_by, held.reserved_kind) == (worker_id, kind) and (job is None or job.id != held.id):
                db.execute(jobs.update().where(jobs.c.id == held.id).values(reserved_by=None))
        if job is None:
            return None
        if job.devices > len(free):
            if job.reserved_by is None:
                db.execute(jobs.update().where(jobs.c.id == job.id).values(reserved_by=worker_id, reserved_kind=kind))
            return None
        slots = list(free[: job.devices])
        started = lifecycle.move(
            store,
            db,
            job,
            Status.RUNNING,
            f"Attempt {job.attempt + 1} started on {worker_name} ({', '.join(slots)}).",
            attempt=job.attempt + 1,
            worker_id=worker_id,
            slots=slots,
            # Once started on a GPU, the job stays on GPUs, also while its worker restarts.
            device=CUDA if kind == CUDA else job.device,
            claimed_at=NOW,
            lease_until=NOW + store.settings.lease_seconds,
            started_at=sa.func.coalesce(jobs.c.started_at, NOW),
        )
    store.watcher.poll_now()
    return started


def _rank(job: Row) -> tuple[int, int]:
    return -job.priority, job.seq


def _amount(count: int, kinds: Sequence[str]) -> str:
    return " or ".join(f"a {_NOUNS[kind]}" if count == 1 else f"{count} {_NOUNS[kind]}s" for kind in kinds)
