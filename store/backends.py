"""Where a blob's bytes lie: in chunks in the database, or as one object in a folder or on S3."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

import sqlalchemy as sa
from more_itertools import chunked
from obstore import open_writer
from obstore.exceptions import BaseError
from obstore.store import S3Store

from store.database import Database
from store.errors import Misconfigured, StorageFull, Unavailable, is_disk_full
from store.settings import Settings
from store.tables import blob_chunks as chunks
from store.values import T

# S3 takes 10,000 parts, so this allows an object of 156 GiB.
_PART_BYTES = 16 * 2**20
_REQUESTS_AT_ONCE = 16
# A folder and S3 share one name and one layout, so that blobs can be copied from either to the other.
_OBJECTS = "objects"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Location:
    """A blob's name in its backend. It is random, so no writer can ever overwrite another's bytes."""

    project_id: int
    id: str


class Sink(Protocol):
    def add(self, chunk: bytes) -> None: ...

    def finish(self) -> None: ...


class Backend(Protocol):
    name: str

    def open(self, location: Location) -> Sink:
        """Begin a blob of any size."""

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        """Write blobs of one chunk each."""

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        """Read blobs of one chunk each. A missing one is empty, and so fails the caller's check."""

    def get_chunk(self, location: Location, number: int, start: int, length: int) -> bytes:
        """Read one chunk. A missing or truncated one comes back short, and so fails the caller's check."""

    def delete(self, locations: Sequence[Location]) -> None:
        """Remove these blobs. Missing ones are no error."""


class Backends:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._database = InDatabase(db)
        self.for_writing: Backend = self._database
        if url := settings.blob_url:
            self.for_writing = InS3(url) if url.startswith("s3://") else InFolder(url)
        self.names = {self._database.name, self.for_writing.name}

    def named(self, name: str) -> Backend:
        """Each blob is read from where it was written, also after TUNEYARD_BLOB_URL is set later."""
        if name not in self.names:
            raise Misconfigured("This file is in a blob store, but this process has no TUNEYARD_BLOB_URL. Set it.")
        return self._database if name == self._database.name else self.for_writing


class InDatabase:
    name = "database"

    def __init__(self, db: Database) -> None:
        self._db = db

    def open(self, location: Location) -> Sink:
        return _ChunkSink(self._db, location)

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        with self._db.write() as db:
            db.execute(
                chunks.insert(), [{"blob_id": location.id, "number": 0, "data": data} for location, data in items]
            )

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        found = self._fetch([location.id for location in locations], 0)
        return [found.get(location.id, b"") for location in locations]

    def get_chunk(self, location: Location, number: int, start: int, length: int) -> bytes:
        return self._fetch([location.id], number).get(location.id, b"")

    def delete(self, locations: Sequence[Location]) -> None:
        key = sa.tuple_(chunks.c.blob_id, chunks.c.number)
        with self._db.read() as db:
            mine = chunks.c.blob_id.in_([location.id for location in locations])
            found = [tuple(row) for row in db.execute(sa.select(*key.clauses).where(mine))]
        # Short transactions, because on SQLite a long one would hold up the renewal of leases.
        for some in chunked(found, 64):
            with self._db.write() as db:
                db.execute(chunks.delete().where(chunks.c.blob_id.in_({id for id, _ in some}), key.in_(some)))

    def _fetch(self, ids: list[str], number: int) -> dict[str, bytes]:
        with self._db.read() as db:
            if self._db.is_sqlite:
                wanted = (chunks.c.blob_id.in_(ids), chunks.c.number == number)
                return {row.blob_id: row.data for row in db.execute(sa.select(chunks).where(*wanted))}
            # SQLAlchemy would fetch the bytes as hexadecimal text, at a quarter of the speed.
            driver: Any = db.connection.driver_connection
            query = "SELECT blob_id, data FROM blob_chunks WHERE blob_id = ANY(%s) AND number = %s"
            try:
                return dict(driver.execute(query, (ids, number), binary=True).fetchall())
            except driver.OperationalError as error:
                db.invalidate()
                raise sa.exc.OperationalError(query, None, error) from error


class _ChunkSink:
    def __init__(self, db: Database, location: Location) -> None:
        self._db = db
        self._id = location.id
        self._number = 0

    def add(self, chunk: bytes) -> None:
        with self._db.write() as db:
            db.execute(chunks.insert(), {"blob_id": self._id, "number": self._number, "data": chunk})
        self._number += 1

    def finish(self) -> None:
        pass


class InFolder:
    name = _OBJECTS

    def __init__(self, url: str) -> None:
        self.folder = Path(url if url.startswith("/") else unquote(url.removeprefix("file://")))

    def open(self, location: Location) -> Sink:
        with _object_errors():
            return _FileSink(self.folder / _key(location))

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        def put(item: tuple[Location, bytes]) -> None:
            sink = self.open(item[0])
            sink.add(item[1])
            sink.finish()

        _concurrently(put, items)

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        return _concurrently(lambda location: self.get_chunk(location, 0, 0, -1), locations)

    def get_chunk(self, location: Location, number: int, start: int, length: int) -> bytes:
        with _object_errors(), suppress(FileNotFoundError), (self.folder / _key(location)).open("rb") as file:
            file.seek(start)
            return file.read(length)
        return b""

    def delete(self, locations: Sequence[Location]) -> None:
        with _object_errors():
            for location in locations:
                (self.folder / _key(location)).unlink(missing_ok=True)


class InS3:
    name = _OBJECTS

    def __init__(self, url: str) -> None:
        self._url = url

    def open(self, location: Location) -> Sink:
        with _object_errors():
            return _ObjectSink(self._objects, _key(location))

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        _concurrently(lambda item: self._objects.put(_key(item[0]), item[1], use_multipart=False), items)

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        def get(location: Location) -> bytes:
            with suppress(FileNotFoundError):
                return bytes(self._objects.get(_key(location)).bytes())
            return b""

        return _concurrently(get, locations)

    def get_chunk(self, location: Location, number: int, start: int, length: int) -> bytes:
        with _object_errors(), suppress(FileNotFoundError):
            try:
                return bytes(self._objects.get_range(_key(location), start=start, length=length))
            except BaseError as error:
                # A range past the end of a truncated object is damage. Only the message tells it from an outage.
                if "416 Range Not Satisfiable" not in str(error):
                    raise
        return b""

    def delete(self, locations: Sequence[Location]) -> None:
        with _object_errors():
            self._objects.delete([_key(location) for location in locations])

    @cached_property
    def _objects(self) -> Any:
        # obstore refuses plain HTTP by default. Allow it if the operator has named such an endpoint.
        plain = any(os.environ.get(name, "").startswith("http://") for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
        return S3Store.from_url(
            self._url,
            client_options={"allow_http": plain, "timeout": timedelta(minutes=2)},
            retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)},
        )


class _ObjectSink:
    def __init__(self, objects: Any, key: str) -> None:
        self._writer = open_writer(objects, key, buffer_size=_PART_BYTES, max_concurrency=2)

    def add(self, chunk: bytes) -> None:
        with _object_errors():
            self._writer.write(chunk)

    def finish(self) -> None:
        with _object_errors():
            self._writer.close()


class _FileSink:
    """Writes a file and syncs it, so that a power cut can't lose bytes that a committed row refers to."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)
        self._path = path

    def add(self, chunk: bytes) -> None:
        with _object_errors(), self._path.open("ab") as file:
            file.write(chunk)

    def finish(self) -> None:
        with _object_errors():
            for path in (self._path, self._path.parent):
                descriptor = os.open(path, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def _key(location: Location) -> str:
    return f"{location.project_id}/{location.id[:2]}/{location.id}"


def _concurrently(work: Callable[[T], Any], items: Sequence[T]) -> list[Any]:
    with _object_errors(), ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, items))


@contextmanager
def _object_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, BaseError) as error:
        log.warning("The blob store failed: %s", str(error).partition("\n")[0])
        if is_disk_full(error):
            raise StorageFull("The blob store is full. Delete datasets or jobs, or add space.") from error
        raise Unavailable("The blob store can't be reached, or refused the request. See the service's log.") from error
