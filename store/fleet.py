"""The workers that are alive, and what their slots are doing."""

from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from store.database import NOW, Row, upsert
from store.handle import Store
from store.records import Internal, Record
from store.states import CHECK, LIGHT
from store.tables import jobs, workers

_LIVE = sa.select(workers).where(workers.c.lease_until > NOW).order_by(workers.c.started_at)
_RUNNING = sa.select(jobs.c.id, jobs.c.project_id, jobs.c.action, jobs.c.worker_id, jobs.c.slots).where(
    jobs.c.lease_until > 0  # Only running jobs have a lease, and a range lets the database use its index.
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
    devices: list[Device]
    job_ids: list[str]
    """The caller's own jobs that run here."""
    started_at: datetime
    last_seen_at: datetime
    slots: Internal[list[Slot]]

    def count(self, kind: str) -> int:
        return sum(slot.kind == kind for slot in self.slots)


def list_workers(store: Store, project_id: int | None = None) -> list[Worker]:
    with store.db.read() as db:
        return live(db, running(db), project_id)


def running(db: sa.Connection) -> list[Row]:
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


def heartbeat(store: Store, id: str, name: str, version: str, slots: list[Slot], stopping: bool = False) -> None:
    """Record that a worker is alive, for the length of one more lease."""
    with store.db.exclusive() if stopping or not slots else store.db.write() as db:
        now = db.execute(sa.select(NOW)).scalar_one()
        started_at = db.scalar(sa.select(workers.c.started_at).where(workers.c.id == id)) or now
        times = {"started_at": started_at, "seen_at": now, "lease_until": now + store.settings.lease_seconds}
        if stopping or not slots:  # It will claim nothing, so other workers may reserve the jobs that it had.
            db.execute(jobs.update().where(jobs.c.reserved_by == id).values(reserved_by=None))
        described = {slot.name: slot.description for slot in slots}
        upsert(
            db,
            workers,
            [{"id": id, "name": name, "version": version, "slots": described, "stopping": stopping, **times}],
        )
