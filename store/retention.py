"""Deleting the jobs and datasets that are older than the operator's limit, and that nothing has needed since."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import sqlalchemy as sa

from store import aliases, datasets, jobs, tables
from store.database import NOW, Row
from store.errors import Conflict, NotFound
from store.handle import Store
from store.records import Internal, Record
from store.states import CHECK
from store.tables import alias_moves as moves
from store.tables import blob_refs as refs

_PLAN_SECONDS = 5
"""How long a list of what has expired is acted on. Then it is made again, since users go on working meanwhile."""
_JOB_COLUMNS = ("id", "name", "finished_at", "dataset_id", "parent_id", "baseline_id", "head_id", "trial")

log = logging.getLogger(__name__)


class Expired(Record):
    kind: str
    id: str
    name: str | None
    project: str
    project_id: Internal[int]
    finished_at: datetime


def apply(store: Store) -> bool:
    """Delete some of what has expired, as a request would, and say whether anything went."""
    if store.settings.retention_days is None:
        return False
    items, deleted = expired(store, store.settings.retention_days), False
    deadline = time.monotonic() + _PLAN_SECONDS
    for item in items:
        with suppress(Conflict, NotFound):  # It has just come into use, or another process has deleted it.
            (jobs.delete if item.kind == "job" else datasets.delete)(store, item.project_id, item.id)
            log.info("Deleted %s %s of project %s, by TUNEYARD_RETENTION_DAYS.", item.kind, item.id, item.project)
            deleted = True
        if time.monotonic() > deadline:
            break
    return deleted


def expired(store: Store, days: float) -> list[Expired]:
    """What a limit of so many days would delete now, in that order."""
    found = []
    with store.db.read() as db:
        cutoff = db.execute(sa.select(NOW)).scalar_one() - days * 86_400
        for project in db.execute(sa.select(tables.projects).order_by(tables.projects.c.name)).all():
            for kind, row in _expired_in(db, project.id, cutoff):
                found.append(Expired.from_row(row, kind=kind, project=project.name, project_id=project.id))
    return found


def bytes_freed(store: Store, items: list[Expired]) -> Iterator[int]:
    """For each item, when they are deleted in order. A file that several share is freed with the last of them."""
    blobs, others = tables.blobs, refs.alias()
    references = sa.select(sa.func.count()).where(others.c.blob_id == blobs.c.id).scalar_subquery()
    owned = sa.select(blobs.c.id, blobs.c.size, references).join_from(refs, blobs)
    dropped: Counter[str] = Counter()
    for item in items:
        freed = 0
        with store.db.read() as db:
            for id, size, count in db.execute(owned.where(refs.c.owner_id == item.id)):
                dropped[id] += 1
                if dropped[id] == count:
                    freed += size
                    del dropped[id]
        yield freed


def _expired_in(db: sa.Connection, project_id: int, cutoff: float) -> list[tuple[str, Row]]:
    def rows(table: sa.Table, columns: tuple[str, ...], *conditions: sa.ColumnElement[bool]) -> list[Row]:
        query = sa.select(*table.c[columns]).where(table.c.project_id == project_id, *conditions)
        return list(db.execute(query.order_by(table.c.seq)))

    def is_recent(row: Row) -> bool:
        return row.finished_at is None or row.finished_at >= cutoff

    all_datasets = rows(tables.datasets, ("id", "name", "finished_at", "base_id"))
    all_jobs = rows(tables.jobs, _JOB_COLUMNS, tables.jobs.c.action != CHECK)
    recent = {job.id for job in all_jobs if is_recent(job)}
    needed = recent | set(aliases.needed_jobs(db, project_id, with_proofs=True))
    needed |= {other for job in all_jobs if job.id in recent for other in (job.parent_id, job.baseline_id)}
    needed |= {job.id for job in all_jobs if job.trial is not None and job.parent_id in recent}
    # A model that an alias has only lately left is kept, with the job that it was exported from, for a rollback.
    next_move = sa.func.lead(moves.c.created_at).over(partition_by=moves.c.name, order_by=moves.c.seq)
    history = db.execute(sa.select(moves.c.job_id, next_move).where(moves.c.project_id == project_id))
    former = {id for id, left_at in history if left_at and left_at >= cutoff}
    needed |= former | {job.parent_id for job in all_jobs if job.id in former}
    chains = {job.head_id or job.id for job in all_jobs if job.id in needed}
    used = {job.dataset_id for job in all_jobs if (job.head_id or job.id) in chains}
    used |= {id for dataset in all_datasets if is_recent(dataset) for id in (dataset.id, dataset.base_id)}
    old_jobs = [("job", job) for job in all_jobs if (job.head_id or job.id) not in chains]
    return old_jobs + [("dataset", dataset) for dataset in all_datasets if dataset.id not in used]
