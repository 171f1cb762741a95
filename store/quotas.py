"""The bytes that a project stores, and its limit. Only new uploads and jobs are refused, never accepted work."""

from collections.abc import Iterable, Sequence

import sqlalchemy as sa
from more_itertools import chunked
from pydantic import ByteSize

from store import idempotency
from store.database import NOW, Row
from store.errors import NotFound, QuotaFull
from store.handle import Store
from store.records import Record
from store.tables import blob_refs as refs
from store.tables import blobs, projects, uploads
from store.tables import storage_ledger as ledger
from store.values import storable

_STORED = sa.select(sa.func.coalesce(sa.func.sum(ledger.c.bytes), 0)).where(ledger.c.project_id == projects.c.id)
_USAGE = sa.select(projects, _STORED.scalar_subquery().label("stored_bytes"))
_OWN_QUOTA = sa.select(projects.c.quota_bytes).where(projects.c.id == sa.bindparam("id"))


class Usage(Record):
    name: str
    stored_bytes: int
    """The project's distinct files: those of datasets, unfinished uploads, checkpoints and artifacts."""
    quota_bytes: int | None
    """Once `stored_bytes` reaches this, new uploads and jobs are refused. Null if there is no limit."""


def usage(store: Store, project_id: int) -> Usage:
    with store.db.read() as db:
        return _usages(store, db, projects.c.id == project_id)[0]


def every(store: Store) -> list[Usage]:
    with store.db.read() as db:
        return _usages(store, db)


def set_quota(store: Store, project: str, size: int | None) -> Usage:
    """With None, the project has the operator's default again."""
    named = projects.c.name == storable(project)
    with store.db.write() as db:
        if not db.execute(projects.update().where(named).values(quota_bytes=size)).rowcount:
            raise NotFound(f"There is no project {project}. `tuneyard storage usage` lists them.")
        return _usages(store, db, named)[0]


def require(store: Store, db: sa.Connection, project_id: int, size: int = 0) -> None:
    """Refuse an upload of `size` bytes, or a job, that the project's quota has no room for."""
    if store.settings.quota_bytes is None and db.scalar(_OWN_QUOTA, {"id": project_id}) is None:
        return
    [used] = _usages(store, db, projects.c.id == project_id)
    # An upload is admitted whole, so no other may take the room for the bytes that it has yet to send.
    unfinished = (uploads.c.project_id == project_id, ~uploads.c.released, uploads.c.expires_at > NOW)
    left = (uploads.c.length - uploads.c.received).label("left")
    waiting = db.execute(sa.select(uploads.c.id, left).where(*unfinished).order_by(left.desc())).all() if size else []
    promised = sum(upload.left for upload in waiting)
    if used.quota_bytes is not None and used.stored_bytes + promised + max(size, 1) > used.quota_bytes:
        kept = f", and keeps {readable(promised)} for uploads such as /v1/uploads/{waiting[0].id}" if promised else ""
        fault = f"has no room for {readable(size)} more" if used.stored_bytes < used.quota_bytes else "is full"
        raise QuotaFull(
            f"The project's storage quota {fault}: it stores {readable(used.stored_bytes)} of "
            f"{readable(used.quota_bytes)}{kept}. Delete datasets, jobs or unfinished uploads, or ask the operator to "
            "raise it with `tuneyard storage quota`."
        )


def admit_upload(store: Store, project_id: int, size: int, stored: int = 0, dataset_key: str | None = None) -> None:
    """Refuse an archive of `size` bytes, of which `stored` have arrived, that the quota or the disk can't hold.

    The disk must also hold its files, and keep a second reserve for the checkpoints of running jobs.
    """
    with store.db.read() as db:
        if idempotency.is_known(db, project_id, "dataset", dataset_key):  # A repeated request gets its first answer.
            return
        require(store, db, project_id, size)
    store.backends.for_writing.require_room(2 * size - stored, reserves=2)


def recount(db: sa.Connection, ids: Sequence[str]) -> None:
    """Count those of these blobs that have gained their first reference, and not those that have lost their last."""
    in_use = sa.exists().where(refs.c.blob_id == blobs.c.id)
    for some in chunked(sorted(ids), 1000):
        # Locked in order of id, as in `blobs.release`, so that two transactions can't deadlock.
        stale = sa.select(blobs.c.id).where(blobs.c.id.in_(some), blobs.c.counted != in_use)
        stale = stale.order_by(blobs.c.id).with_for_update(key_share=True).correlate(None)
        change = blobs.update().where(blobs.c.id.in_(stale)).values(counted=~blobs.c.counted)
        changed = db.execute(change.returning(blobs.c.project_id, blobs.c.size, blobs.c.counted))
        record(db, [(row.project_id, row.size if row.counted else -row.size) for row in changed])


def record(db: sa.Connection, changes: Iterable[Sequence[int]]) -> None:
    """Add to projects' totals. Each change is a project's id and a number of bytes."""
    totals: dict[int, int] = {}
    for project_id, size in changes:
        totals[project_id] = totals.get(project_id, 0) + size
    if rows := [{"project_id": id, "bytes": total} for id, total in totals.items() if total]:
        db.execute(ledger.insert(), rows)


def compact(store: Store) -> None:
    """Replace each project's rows in the ledger by their sum."""
    several = sa.select(ledger.c.project_id).group_by(ledger.c.project_id).having(sa.func.count() > 1)
    with store.db.read() as db:
        ids = db.scalars(several).all()
    if ids:
        rows = sa.select(ledger.c.seq).where(ledger.c.project_id.in_(ids)).with_for_update(skip_locked=True)
        removal = ledger.delete().where(ledger.c.seq.in_(rows.correlate(None)))
        with store.db.write() as db:
            record(db, db.execute(removal.returning(ledger.c.project_id, ledger.c.bytes)).all())


def readable(size: int) -> str:
    return ByteSize(size).human_readable(separator=" ")


def _usages(store: Store, db: sa.Connection, *which: sa.ColumnElement[bool]) -> list[Usage]:
    default = store.settings.quota_bytes
    rows: Iterable[Row] = db.execute(_USAGE.where(*which).order_by(projects.c.name))
    return [Usage.from_row(row, quota_bytes=default if row.quota_bytes is None else row.quota_bytes) for row in rows]
