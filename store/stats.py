"""Totals for monitoring. They cover all projects, and name none."""

import sqlalchemy as sa

from store import autoscaling, fleet
from store.cluster import Cluster
from store.database import NOW
from store.handle import Store
from store.records import Record
from store.states import AUTO, CHECK, QUEUES, DatasetStatus, Status
from store.tables import blobs, datasets, jobs, webhook_deliveries


class Stats(Record):
    """Each field is a Prometheus gauge, with its docstring as the help text. A dict has a value for each label."""

    jobs: dict[str, int]
    """Jobs in the database."""
    datasets: dict[str, int]
    """Datasets in the database."""
    ready_jobs: dict[str, int]
    """Jobs and dataset checks that lack only a slot."""
    slots: dict[str, int]
    """Slots of live workers."""
    busy_slots: dict[str, int]
    """Slots that are running something."""
    wanted_workers: dict[str, int]
    """Workers that an autoscaled pool should have, for the running and the ready jobs."""
    oldest_ready_job_seconds: float
    """Age of the oldest job that lacks only a slot."""
    job_crashes: int
    """Attempts that died, over the jobs in the database."""
    workers: int
    """Live workers."""
    blob_bytes: int
    """Size of all stored files."""
    pending_webhooks: int
    """Webhooks that have yet to be delivered."""


def gather(store: Store) -> Stats:
    with store.db.read() as db:

        def count(column: sa.Column[str], values: list[str], *where: sa.ColumnElement[bool]) -> dict[str, int]:
            rows = db.execute(sa.select(column, sa.func.count()).where(*where).group_by(column))
            return {str(value): 0 for value in values} | {row[0]: row[1] for row in rows}

        workers = fleet.live(db, fleet.running(db))
        slots = [slot for worker in workers for slot in worker.slots]
        ready = jobs.c.queue.is_not(None)
        return Stats(
            jobs=count(jobs.c.status, list(Status), jobs.c.action != CHECK),
            datasets=count(datasets.c.status, list(DatasetStatus)),
            ready_jobs=count(jobs.c.queue, [AUTO, *QUEUES], ready),
            oldest_ready_job_seconds=db.scalar(sa.select(NOW - sa.func.min(jobs.c.created_at)).where(ready)) or 0.0,
            job_crashes=int(db.scalar(sa.select(sa.func.sum(jobs.c.crashes))) or 0),
            workers=len(workers),
            slots={kind: sum(slot.kind == kind for slot in slots) for kind in QUEUES},
            busy_slots={kind: sum(slot.kind == kind and slot.busy for slot in slots) for kind in QUEUES},
            wanted_workers=autoscaling.wanted_workers(Cluster(store, db)),
            blob_bytes=int(db.scalar(sa.select(sa.func.sum(blobs.c.size))) or 0),
            pending_webhooks=db.scalar(sa.select(sa.func.count()).select_from(webhook_deliveries)) or 0,
        )
