"""The upkeep that every API process does: lost jobs and messages, webhooks and unused blobs. All is idempotent."""

import logging
import time
from collections.abc import Callable, Sequence

import sqlalchemy as sa

from store import dispatch, garbage, lifecycle, retention, webhooks
from store.background import PeriodicTask
from store.database import NOW
from store.handle import Store
from store.tables import gang_members, jobs, workers

_LEASED = (jobs, gang_members, workers)
_ANY_EXPIRED = sa.select(NOW, sa.or_(*(sa.exists().where(table.c.lease_until < NOW) for table in _LEASED)))

log = logging.getLogger(__name__)


class OutageDetector:
    """Decides whether an expired lease can be trusted to mean a dead worker.

    After an outage, a frozen database or a laptop's sleep, every lease looks expired. Each shows as a gap between two
    calls of `trusted`, which then says no for the length of a lease, so that healthy workers can renew theirs.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._looked_at = self._watching_since = 0.0

    def trusted(self, now: float) -> bool:
        """Call this about once a second, with the database's time."""
        if not 0 <= now - self._looked_at <= 1 + self._seconds / 2:
            self._watching_since = now
        self._looked_at = now
        return now - self._watching_since >= self._seconds


class Reconciler:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._leases = OutageDetector(store.settings.lease_seconds)
        self._stopping = False
        self._tasks = [
            PeriodicTask("reconciler", self._recover, 1),
            PeriodicTask("dispatcher", self._dispatch, 1),
            PeriodicTask("webhooks", lambda: self._exhaust(webhooks.deliver_due), 1),
            PeriodicTask("blob collector", lambda: self._exhaust(garbage.collect), 2),
            PeriodicTask("retention", lambda: self._exhaust(retention.apply), 3600),
        ]

    def start(self) -> None:
        for task in self._tasks:
            task.wake()

    def stop(self) -> None:
        self._stopping = True
        for task in self._tasks:
            task.stop()

    def _exhaust(self, work: Callable[[Store], bool]) -> None:
        while not self._stopping and work(self._store):
            time.sleep(0.01)  # Lets other threads have SQLite's one write lock.

    def _dispatch(self) -> None:
        if self._store.broker.has_workers:
            dispatch.offer_jobs(self._store)
            dispatch.level_queues(self._store)

    def _recover(self) -> None:
        with self._store.db.read() as db:
            now, found = db.execute(_ANY_EXPIRED).one()
        if self._leases.trusted(now) and found:
            self._store.db.end_frozen_sessions()
            recover_expired(self._store)


def recover_expired(store: Store) -> None:
    """Take back the jobs whose lease has run out, and remove the workers whose heartbeat has stopped."""
    with store.changing() as db:
        _take_back(store, db, lambda table: table.c.lease_until < NOW)
        silent = sa.select(workers.c.id).where(workers.c.lease_until < NOW).with_for_update(skip_locked=True)
        _forget(db, gone := db.scalars(silent).all())
    store.broker.forget(gone)


def retire(store: Store, worker_id: str) -> None:
    """Forget a worker that is known to be gone, without waiting for its leases to run out."""
    with store.changing() as db:
        _take_back(store, db, lambda table: (table.c.lease_until > 0) & (table.c.worker_id == worker_id))
        _forget(db, [worker_id])
    store.broker.forget([worker_id])


def _take_back(store: Store, db: sa.Connection, lost: Callable[[sa.Table], sa.ColumnElement[bool]]) -> None:
    """End the attempts that have lost a worker. `lost` picks those from the jobs, and from the gangs' members."""
    in_gangs = sa.select(gang_members.c.job_id).where(lost(gang_members))
    # A worker that never took its place in a gang was gone before the job came, which so can't be the cause.
    never_joined = set(db.scalars(in_gangs.where(~gang_members.c.joined)))
    for affected in (lost(jobs), jobs.c.id.in_(in_gangs)):
        for job in db.execute(sa.select(jobs).where(affected).with_for_update(skip_locked=True)).all():
            message = f"A worker that ran attempt {job.attempt} stopped answering."
            log.warning(message, extra={"job_id": job.id, "attempt": job.attempt})
            lifecycle.interrupt(store, db, job, "worker_lost", message, crashed=job.id not in never_joined)


def _forget(db: sa.Connection, ids: Sequence[str]) -> None:
    db.execute(workers.delete().where(workers.c.id.in_(ids)))
    db.execute(jobs.update().where(jobs.c.reserved_by.in_(ids)).values(reserved_by=None))
