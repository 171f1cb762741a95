"""Freeing the blobs that nothing refers to. Any number of processes may do so at once, beside running jobs."""

import sqlalchemy as sa

from store import blobs as blob_store
from store.backends import Location
from store.database import NOW
from store.handle import Store
from store.tables import blob_refs as refs
from store.tables import blobs, deleted_datasets, loose_blobs

_BATCH = 500
_VACUUM_PAGES = 8192


def collect(store: Store) -> bool:
    """Collect one batch of garbage, and say whether there was any."""
    found = [_release_files(store), _expire_unreferenced(store), _shrink_sqlite(store)]
    # The database comes first, so that its space is freed even while a folder or bucket is missing.
    return any(found + [_delete_loose(store, name) for name in sorted(store.backends.names)])


def _release_files(store: Store) -> bool:
    """A dataset may have millions of files, too many to release in the request that deletes it."""
    with store.db.read() as db:
        if db.scalar(sa.select(deleted_datasets.c.id).limit(1)) is None:
            return False
    with store.db.write() as db:
        id = db.scalar(sa.select(deleted_datasets.c.id).limit(1).with_for_update(skip_locked=True))
        if id is None:
            return False
        files = sa.select(refs.c.name).where(refs.c.owner_id == id, refs.c.role == blob_store.Role.FILE)
        names = db.scalars(files.limit(_BATCH)).all()
        blob_store.release(store, db, id, [blob_store.Role.FILE], names)
        if len(names) < _BATCH:
            db.execute(deleted_datasets.delete().where(deleted_datasets.c.id == id))
    return True


def _expire_unreferenced(store: Store) -> bool:
    due = sa.select(blobs.c.id).where(blobs.c.review_at <= NOW).limit(_BATCH)
    with store.db.read() as db:
        if db.scalar(due.limit(1)) is None:
            return False
    with store.db.write() as db:
        # Adding a reference locks the blob's row too, so what the next statement sees stays true until the commit.
        ids = db.scalars(due.with_for_update(skip_locked=True)).all()
        unused = (blobs.c.id.in_(ids), ~sa.exists().where(refs.c.blob_id == blobs.c.id))
        gone = db.execute(
            blobs.delete().where(*unused).returning(blobs.c.id, blobs.c.project_id, blobs.c.backend)
        ).all()
        if gone:
            db.execute(loose_blobs.insert().values(delete_at=0), [row._asdict() for row in gone])
        db.execute(blobs.update().where(blobs.c.id.in_(ids)).values(review_at=None))
    return bool(ids)


def _delete_loose(store: Store, backend: str) -> bool:
    due = (loose_blobs.c.delete_at <= NOW, loose_blobs.c.backend == backend)
    with store.db.read() as db:
        rows = db.execute(sa.select(loose_blobs).where(*due).limit(_BATCH)).all()
    if rows:
        store.backends.named(backend).delete([Location(row.project_id, row.id) for row in rows])
        with store.db.write() as db:
            db.execute(loose_blobs.delete().where(loose_blobs.c.id.in_([row.id for row in rows])))
    return bool(rows)


def _shrink_sqlite(store: Store) -> bool:
    """Give free pages back to the disk, apart from a reserve that the next checkpoint will fill anyway."""
    if not store.db.is_sqlite:
        return False
    with store.db.read() as db:
        before = db.exec_driver_sql("PRAGMA freelist_count").scalar_one()
        if before < _VACUUM_PAGES:
            return False
        # The pragma frees one page each time that it is stepped, and only `executescript` steps it to its end.
        db.connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES // 2})")
        return db.exec_driver_sql("PRAGMA freelist_count").scalar_one() < before
