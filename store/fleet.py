"""The workers that are alive, and what their slots are doing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from ipaddress import ip_address

import sqlalchemy as sa

from store.database import NOW, Row, upserting
from store.handle import Store
from store.records import Internal, Record
from store.settings import Pool
from store.states import AUTO, CHECK, CPU, CUDA, LIGHT
from store.tables import gang_members, jobs, workers

_LIVE = sa.select(workers).where(workers.c.lease_until > NOW).order_by(workers.c.started_at)
_SLOTS_ON_OFFER = sa.select(workers.c.slots).where(workers.c.lease_until > NOW, ~workers.c.stopping)
_JOB = jobs.c["id", "project_id", "action"]
_RUNNING = sa.union_all(
    # Only running jobs have a lease, and a range lets the database use its index.
    sa.select(*_JOB, jobs.c.worker_id, jobs.c.slots, sa.literal(0).label("rank")).where(jobs.c.lease_until > 0),
    sa.select(*_JOB, *gang_members.c["worker_id", "slots", "rank"]).join_from(gang_members, jobs),
)


@dataclass(frozen=True)
class Slot:
    name: str
    """Such as cuda:0, cpu:0 or light:1."""
    description: str = ""
    busy: bool = False
    job_id: str | None = None
    """None unless the job belongs to the project that asks."""

    @property
    def kind(self) -> str:
        return self.name.partition(":")[0]


@dataclass(frozen=True)
class Heartbeat:
    """What a worker says of itself."""

    id: str
    name: str
    version: str
    slots: Sequence[Slot]
    address: str = "127.0.0.1"
    machine: str = ""
    stopping: bool = False
    fault: str | None = None
    holds: Mapping[str, str] = field(default_factory=dict)


class Device(Record):
    name: str
    """Such as cuda:0 or cpu:0."""
    kind: str
    description: str
    busy: bool
    job_id: str | None
    """Null unless the job is of the caller's project."""


class Worker(Record):
    id: str
    name: str
    version: str
    stopping: bool
    fault: str | None
    """Why it takes no jobs just now, such as a full disk or a blob store that isn't there."""
    devices: list[Device]
    job_ids: list[str]
    """The caller's own jobs that run here."""
    started_at: datetime
    last_seen_at: datetime
    slots: Internal[list[Slot]]
    key_ids: Internal[list[str]]
    holds: Internal[dict[str, str]]
    address: Internal[str]
    machine: Internal[str]

    def count(self, kind: str) -> int:
        return sum(slot.kind == kind for slot in self.slots)

    def free(self, kind: str) -> list[str]:
        return [slot.name for slot in self.slots if slot.kind == kind and not slot.busy]

    def obstacle(self, job: Row) -> str | None:
        """Why it can't run this job, even with free slots."""
        if job.key_id and job.key_id not in self.key_ids:
            return f"Its TUNEYARD_ENCRYPTION_KEY lacks the key whose id is {job.key_id}. Give it the API's."
        return self.fault or self.holds.get(job.id) or self.holds.get(job.dataset_id)

    @property
    def network(self) -> tuple[str, str | None]:
        """Workers can train together only if this is equal: their release and, on loopback, their machine."""
        return self.version, self.machine if ip_address(self.address).is_loopback else None


def list_workers(store: Store, project_id: int | None = None) -> list[Worker]:
    with store.db.read() as db:
        return live(db, running(db), project_id)


def running(db: sa.Connection) -> list[Row]:
    """A row for each running job on each of its workers. `rank` is 0 on the first."""
    return list(db.execute(_RUNNING))


def live(db: sa.Connection, running_jobs: list[Row], project_id: int | None = None) -> list[Worker]:
    at_work = {(job.worker_id, slot): job for job in running_jobs for slot in job.slots}

    def describe(worker: Row) -> Worker:
        slots = []
        for name, description in worker.slots.items():
            job = at_work.get((worker.id, name))
            visible = job is not None and job.project_id == project_id and job.action != CHECK
            slots.append(Slot(name, description, job is not None, job.id if job and visible else None))
        devices = [slot for slot in slots if slot.kind != LIGHT]
        job_ids = list(dict.fromkeys(slot.job_id for slot in devices if slot.job_id))
        return Worker.from_row(worker, slots=slots, devices=devices, job_ids=job_ids, last_seen_at=worker.seen_at)

    return [describe(row) for row in db.execute(_LIVE)]


def most_gpus(db: sa.Connection, pools: Mapping[str, Pool]) -> int:
    """On one worker that takes jobs, or that an autoscaler would start."""
    listed = db.scalars(_SLOTS_ON_OFFER)
    counts = [sum(Slot(name).kind == CUDA for name in slots) for slots in listed]
    return max(counts + [pool.slots.get(CUDA, 0) for pool in pools.values()], default=0)


def kind_for(queue: str, devices: int, gpus: int) -> str:
    """The kind of slot that a queue's job waits for, when the worker with the most GPUs has `gpus`.

    A job that may run anywhere waits for a GPU if the cluster has enough: on a CPU it could take days.
    """
    return queue if queue != AUTO else CUDA if devices <= gpus else CPU


def heartbeat(store: Store, beat: Heartbeat) -> float:
    """Record that a worker is alive, for the length of one more lease.

    Returns when something was last deleted that its cache may hold.
    """
    changing = vars(beat) | {"slots": {slot.name: slot.description for slot in beat.slots}, "key_ids": store.keys.ids}
    changing |= {"seen_at": NOW, "lease_until": NOW + store.settings.lease_seconds}
    absent = beat.stopping or beat.fault
    with store.db.exclusive() if absent else store.db.write() as db:
        if absent:  # It will claim nothing, so other workers may reserve the jobs that it had.
            db.execute(jobs.update().where(jobs.c.reserved_by == beat.id).values(reserved_by=None))
        write = upserting(db, workers, changing).values(**changing, started_at=NOW, cache_stale_at=NOW)
        return db.execute(write.returning(workers.c.cache_stale_at)).scalar_one()


def mark_caches_stale(db: sa.Connection) -> None:
    """Have every worker remove its copies of what has been deleted. Each learns of it at its next heartbeat."""
    db.execute(workers.update().values(cache_stale_at=NOW))
