"""Archives that arrive over many requests, and that any API process can go on with.

Each part that arrives is a blob of its own, named by its offset. One transaction keeps the part and moves the offset,
so an offset is never reported before its bytes are safe. A dataset takes the parts over: they are never copied or
joined in the store.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from store import blobs, idempotency, quotas
from store.blobs import Role
from store.database import NOW, Row
from store.errors import Conflict, Gone, Invalid, NotFound, StoreError
from store.handle import Store
from store.idempotency import Idempotency
from store.tables import blob_refs as refs
from store.tables import uploads
from store.values import is_id, new_id

_REMEMBERED_SECONDS = 7 * 86400
"""How long a row outlasts its expiry, to answer repeats of the request that made a dataset of it."""
_LIVE = ~uploads.c.released & (uploads.c.expires_at > NOW)


def create(store: Store, project_id: int, length: int, metadata: str, idempotency_key: str | None = None) -> Row:
    """With the key of an upload that can still be used, this gives that upload, so a new process can resume it."""
    request_key = Idempotency(idempotency_key, [length, metadata]) if idempotency_key else None
    with store.db.read() as db:
        resumes = idempotency.is_known(db, project_id, "upload", idempotency_key)
    if not resumes:
        quotas.admit_upload(store, project_id, length)
    with store.db.exclusive() as db:
        if earlier := idempotency.recall(db, project_id, "upload", request_key):
            if upload := _change(db, earlier, expires_at=_expiry(store)):
                return upload
            idempotency.forget(db, earlier)
        quotas.require(store, db, project_id, length)  # Again, now that no other upload can begin meanwhile.
        values = {"id": new_id(), "project_id": project_id, "length": length, "metadata": metadata}
        upload = db.execute(uploads.insert().values(**values, expires_at=_expiry(store)).returning(uploads)).one()
        idempotency.remember(db, project_id, "upload", request_key, upload.id)
        return upload


def get(store: Store, project_id: int, id: str, even_expired: bool = False) -> Row:
    with store.db.read() as db:
        return _find(db, project_id, id, even_expired)


def begin_receiving(store: Store, project_id: int, id: str, offset: int) -> Row:
    with store.db.write() as db:
        _find(db, project_id, id)
        return _change_at(store, db, project_id, id, offset, receiving=True)


def append(store: Store, upload: Row, pieces: Sequence[bytes]) -> Row:
    """Store one part after what `upload` had received. Of two requests that race, the first to commit goes on."""
    # Uploads that each fitted when they began must not, together, take the reserve of running jobs' checkpoints.
    store.backends.for_writing.require_room(sum(map(len, pieces)), reserves=2)
    crc32 = upload.crc32
    with blobs.Upload(store, upload.project_id) as writer:
        for piece in pieces:
            writer.write(piece)
            crc32 = zlib.crc32(piece, crc32)
        part, offset = writer.finish(), upload.received
        with store.db.write() as db:
            upload = _change_at(
                store, db, upload.project_id, upload.id, offset, received=offset + part.size, crc32=crc32
            )
            blobs.keep(db, upload.id, Role.UPLOAD, {f"{offset:020}": part})
    return upload


def end_receiving(store: Store, id: str) -> None:
    with suppress(StoreError), store.db.write() as db:  # If the mark stays, it only delays a HEAD request.
        _change(db, id, receiving=False)


def give_to_dataset(db: sa.Connection, project_id: int, id: str, dataset_id: str) -> None:
    """Make a finished upload the dataset's archive, which ends the upload."""
    upload = _find(db, project_id, id)
    if upload.received < upload.length:
        message = f"Upload {id} has {upload.received} of its {upload.length} bytes. PATCH the rest, then try again."
        raise Conflict(message, "upload_unfinished")
    if not upload.length:
        raise Invalid("upload_id", "The upload is empty. Send a zip or tar archive of the dataset's folder.")
    if not _change(db, id, released=True):
        raise _gone(id)
    db.execute(refs.update().where(refs.c.owner_id == id).values(owner_id=dataset_id))
    idempotency.forget(db, id)


def delete(store: Store, project_id: int, id: str) -> None:
    with store.db.write() as db:
        _find(db, project_id, id)
        release(store, db, id)


def release_expired(store: Store) -> bool:
    """Free the parts of one expired upload, and say whether there was one."""
    expired = ~uploads.c.released & (uploads.c.expires_at <= NOW)
    with store.db.read() as db:
        if (id := db.scalar(sa.select(uploads.c.id).where(expired).limit(1))) is None:
            return False
    with store.db.write() as db:
        release(store, db, id, expired)
        db.execute(uploads.delete().where(uploads.c.released, uploads.c.expires_at < NOW - _REMEMBERED_SECONDS))
    return True


def release(store: Store, db: sa.Connection, id: str, *conditions: sa.ColumnElement[bool]) -> None:
    if db.execute(uploads.update().where(uploads.c.id == id, *conditions).values(released=True)).rowcount:
        blobs.release_archive(store, db, id)
        idempotency.forget(db, id)


def _find(db: sa.Connection, project_id: int, id: str, even_expired: bool = False) -> Row:
    query = sa.select(uploads, _LIVE.label("live")).where(uploads.c.id == id, uploads.c.project_id == project_id)
    if not is_id(id) or (upload := db.execute(query).first()) is None:
        raise NotFound("There is no such upload. Its id is the last part of the Location that POST /v1/uploads gives.")
    if not upload.live and not even_expired:
        raise _gone(id)
    return upload


def _change(db: sa.Connection, id: str, *conditions: sa.ColumnElement[bool], **values: Any) -> Row | None:
    """The changed row, which stays locked against the collector. None if the upload has expired."""
    change = uploads.update().where(uploads.c.id == id, _LIVE, *conditions).values(values)
    return db.execute(change.returning(uploads)).first()


def _change_at(store: Store, db: sa.Connection, project_id: int, id: str, offset: int, **values: Any) -> Row:
    """Change an upload only if it is at `offset`, and put off its expiry."""
    if upload := _change(db, id, uploads.c.received == offset, expires_at=_expiry(store), **values):
        return upload
    received = _find(db, project_id, id).received
    message = f"Upload {id} has {received} bytes, not {offset}. Send what follows them, with Upload-Offset: {received}."
    raise Conflict(message, "wrong_offset")


def _expiry(store: Store) -> sa.ColumnElement[float]:
    return NOW + store.settings.upload_expiry_seconds


def _gone(id: str) -> Gone:
    message = f"Upload {id} has expired, was deleted, or is a dataset already. Start another with POST /v1/uploads."
    return Gone(message, "upload_expired")
