"""Recognising the folder or bucket that holds this database's blobs, by a small file whose name the database keeps.

Without it, an empty mount point or a mistyped bucket would look like a store that has lost every file.
"""

from typing import Protocol

import sqlalchemy as sa

from store.database import Database, Row, upsert
from store.errors import StoreMissing
from store.tables import blob_store, blobs
from store.values import new_id

# A folder and S3 share one name and one layout, so that blobs can be copied from either to the other.
OBJECTS = "objects"
_SAMPLE = 15
_CONTENT = b"Tuneyard recognises its blob store by this file. Keep it, and copy it with the rest.\n"


class Place(Protocol):
    """A folder or a bucket, which may or may not be the right one."""

    url: str

    def has(self, key: str) -> bool: ...

    def put(self, key: str, content: bytes) -> None: ...


def object_key(project_id: int, id: str) -> str:
    return f"{project_id}/{id[:2]}/{id}"


def recognise(db: Database, place: Place, is_api: bool) -> str:
    """The name of the marker that `place` holds. It gets one here if it is new, or from before there were markers.

    While no blob shows which address is right, the API's counts, and a worker waits for the API's marker.
    """
    known = recorded(db)
    if known is None:
        found, listed = sample(db, place)
        if not listed and not is_api:
            raise StoreMissing("The blob store has not been set up yet. Start the API, which does that.", "store_new")
        if listed and found <= listed / 2:
            raise missing(place)
        known = _mark(db, place, known)
    elif is_api and known.url != place.url and (place.has(known.marker) or not sample(db, place)[1]):
        # The store has moved. The old copy lacks the new marker, so a worker that still has its address is refused.
        known = _mark(db, place, known)
    if not place.has(known.marker):
        raise missing(place)
    return str(known.marker)


def adopt(db: Database, place: Place) -> None:
    """Mark a place at the operator's word, whatever it holds. Running processes then accept it too."""
    if known := recorded(db):
        place.put(known.marker, _CONTENT)
    else:
        _mark(db, place, None)


def recorded(db: Database) -> Row | None:
    with db.read() as connection:
        return connection.execute(sa.select(blob_store)).first()


def sample(db: Database, place: Place) -> tuple[int, int]:
    """How many of a few blobs the place holds, and of how many. Ids are random, so the first are a fair sample."""
    query = sa.select(blobs.c.project_id, blobs.c.id).where(blobs.c.backend == OBJECTS).order_by(blobs.c.id)
    with db.read() as connection:
        rows = connection.execute(query.limit(_SAMPLE)).all()
    return sum(place.has(object_key(*row)) for row in rows), len(rows)


def missing(place: Place) -> StoreMissing:
    error = StoreMissing(
        "The blob store lacks this service's marker file, so its folder is not mounted or its address is wrong. "
        "Mount it, or correct TUNEYARD_BLOB_URL. If its files are lost for good, see `tuneyard storage adopt`."
    )
    error.__cause__ = FileNotFoundError(f"No marker in {place.url}")  # Only the operator is shown the address.
    return error


def _mark(db: Database, place: Place, replaced: Row | None) -> Row:
    marker = f"tuneyard-store-{new_id()}"
    place.put(marker, _CONTENT)
    with db.exclusive() as connection:
        # Of processes that start together, the first decides.
        if connection.execute(sa.select(blob_store)).first() == replaced:
            upsert(connection, blob_store, [{"id": 1, "marker": marker, "url": place.url}])
        return connection.execute(sa.select(blob_store)).one()
