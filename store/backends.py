"""Where a blob's bytes lie: in chunks in the database, or as one object in a folder or on S3."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path
from typing import IO, Any, Protocol
from urllib.parse import unquote

import sqlalchemy as sa
from more_itertools import chunked
from obstore import open_writer
from obstore.exceptions import BaseError
from obstore.store import S3Store

from store import markers, room
from store.database import Database
from store.errors import StorageFull, StoreMissing, Unavailable, is_disk_full
from store.settings import Settings
from store.tables import blob_chunks as chunks
from store.values import T, new_id

# S3 takes 10,000 parts, so this allows an object of 156 GiB.
_PART_BYTES = 16 * 2**20
_REQUESTS_AT_ONCE = 16
_FREE_IN_SQLITE = sa.text("SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")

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

    def require_room(self, size: int, reserves: int = 1) -> None:
        """Raise `StorageFull` if the store is known to lack room for `size` bytes and that many reserves."""

    def probe(self) -> None:
        """Raise unless the store is there and takes writes."""


class Backends:
    def __init__(self, settings: Settings, db: Database) -> None:
        self._database = InDatabase(db)
        self.for_writing: Backend = self._database
        self.objects: InFolder | InS3 | None = None
        if url := settings.blob_url:
            kind = InS3 if url.startswith("s3://") else InFolder
            self.for_writing = self.objects = kind(url, db, is_api=settings.embedded)
        self.names = {self._database.name, self.for_writing.name}

    def named(self, name: str) -> Backend:
        """Each blob is read from where it was written, also after TUNEYARD_BLOB_URL is set later."""
        if name not in self.names:
            raise StoreMissing("This file is in a blob store, but this process has no TUNEYARD_BLOB_URL. Set it.")
        return self._database if name == self._database.name else self.for_writing

    def probe(self) -> None:
        """Raise a `StoreError` unless new blobs can be written. After one success, the database is sent nothing."""
        self.for_writing.probe()


class InDatabase:
    name = "database"

    def __init__(self, db: Database) -> None:
        self._db = db

    def open(self, location: Location) -> Sink:
        return _ChunkSink(self, self._db, location)

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        self.require_room(sum(len(data) for _, data in items))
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

    def require_room(self, size: int, reserves: int = 1) -> None:
        if not self._db.folder:  # Postgres doesn't tell how full its disk is.
            return
        try:
            room.require(self._db.folder, size, reserves)
        except StorageFull:
            with self._db.read() as db:
                free = db.execute(_FREE_IN_SQLITE).scalar_one()
            room.require(self._db.folder, size, reserves, reusable=free)

    def probe(self) -> None:
        if self._db.folder:
            room.require(self._db.folder, 0, 1)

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
    def __init__(self, backend: InDatabase, db: Database, location: Location) -> None:
        self._backend = backend
        self._db = db
        self._id = location.id
        self._number = 0

    def add(self, chunk: bytes) -> None:
        self._backend.require_room(len(chunk))
        with self._db.write() as db:
            db.execute(chunks.insert(), {"blob_id": self._id, "number": self._number, "data": chunk})
        self._number += 1

    def finish(self) -> None:
        pass


class InObjects(markers.Place):
    """What a folder and a bucket share: neither is written to, or believed to lack a blob, without its marker."""

    name = markers.OBJECTS

    def __init__(self, url: str, db: Database, is_api: bool) -> None:
        self.url = url
        self.is_api = is_api
        self._db = db
        self._marker = ""

    @property
    def marker(self) -> str:
        self._marker = self._marker or markers.recognise(self._db, self, self.is_api)
        return self._marker


class InFolder(InObjects):
    @cached_property
    def folder(self) -> Path:
        return Path(self.url if self.url.startswith("/") else unquote(self.url.removeprefix("file://")))

    def has(self, key: str) -> bool:
        with _object_errors():
            return (self.folder / key).exists()

    def put(self, key: str, content: bytes) -> None:
        with _object_errors():
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / key).write_bytes(content)
            _sync([self.folder / key, self.folder])

    def open(self, location: Location) -> Sink:
        path = Path(_key(location))
        with self.opened() as root:
            for folder in (path.parent.parent, path.parent):
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=root)
            _open(root, path, "xb").close()
        return _FileSink(self, path)

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        def put(item: tuple[Location, bytes]) -> None:
            sink = self.open(item[0])
            sink.add(item[1])
            sink.finish()

        self.require_room(sum(len(data) for _, data in items))
        _concurrently(put, items)

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        return _concurrently(lambda location: self.get_chunk(location, 0, 0, -1), locations)

    def get_chunk(self, location: Location, number: int, start: int, length: int) -> bytes:
        with self.opened() as root, suppress(FileNotFoundError), _open(root, _key(location), "rb") as file:
            file.seek(start)
            return file.read(length)
        return b""

    def delete(self, locations: Sequence[Location]) -> None:
        with self.opened() as root:
            for location in locations:
                with suppress(FileNotFoundError):
                    os.unlink(_key(location), dir_fd=root)

    def require_room(self, size: int, reserves: int = 1) -> None:
        with self.opened():
            room.require(self.folder, size, reserves)

    def probe(self) -> None:
        self.require_room(0)
        if not os.access(self.folder, os.W_OK):
            raise Unavailable("The blob folder is read-only. Mount it for writing, or correct its permissions.")

    @contextmanager
    def opened(self) -> Iterator[int]:
        """A descriptor of the folder, whose marker is seen before and after the block.

        Paths are taken relative to it, so an unmount in between can't redirect a write to the mount point.
        """
        marker = self.marker
        with _object_errors():
            if not self.folder.is_dir():
                raise markers.missing(self)
            root = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                self._require(marker, root)
                yield root
                self._require(marker, root)
            finally:
                os.close(root)

    def _require(self, marker: str, root: int) -> None:
        if not os.access(marker, os.F_OK, dir_fd=root):
            raise markers.missing(self)


class InS3(InObjects):
    _takes_writes = False

    def has(self, key: str) -> bool:
        with _object_errors(), suppress(FileNotFoundError):
            self._objects.head(key)
            return True
        return False

    def put(self, key: str, content: bytes) -> None:
        with self.writing():
            self._objects.put(key, content, use_multipart=False)

    def open(self, location: Location) -> Sink:
        self._require_marker()
        with self.writing():
            return _ObjectSink(
                self, open_writer(self._objects, _key(location), buffer_size=_PART_BYTES, max_concurrency=2)
            )

    def put_small(self, items: Sequence[tuple[Location, bytes]]) -> None:
        self._require_marker()
        _concurrently(lambda item: self.put(_key(item[0]), item[1]), items)

    def get_small(self, locations: Sequence[Location]) -> list[bytes]:
        def get(location: Location) -> bytes:
            with suppress(FileNotFoundError):
                return bytes(self._objects.get(_key(location)).bytes())
            self._require_marker()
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
        self._require_marker()
        return b""

    def delete(self, locations: Sequence[Location]) -> None:
        self._require_marker()
        with _object_errors():
            self._objects.delete([_key(location) for location in locations])

    def require_room(self, size: int, reserves: int = 1) -> None:
        """A bucket has no size."""

    def probe(self) -> None:
        self._require_marker()
        # Writes are billed, and kept by a versioned bucket, so one is tried only at first and after one has failed.
        if not self._takes_writes:
            trial = Location(0, new_id())  # No project has id 0.
            self.put(_key(trial), b"probe")
            self.delete([trial])
            self._takes_writes = True

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with _object_errors():
                yield
        except Unavailable:
            self._takes_writes = False
            raise

    def _require_marker(self) -> None:
        if not self.has(self.marker):
            raise markers.missing(self)

    @cached_property
    def _objects(self) -> Any:
        return open_s3(self.url)


def open_s3(url: str) -> Any:
    # obstore refuses plain HTTP by default. Allow it if the operator has named such an endpoint.
    plain = any(os.environ.get(name, "").startswith("http://") for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT"))
    return S3Store.from_url(
        url,
        client_options={"allow_http": plain, "timeout": timedelta(minutes=2)},
        retry_config={"max_retries": 4, "retry_timeout": timedelta(seconds=20)},
    )


class _ObjectSink:
    def __init__(self, backend: InS3, writer: Any) -> None:
        self._backend = backend
        self._writer = writer

    def add(self, chunk: bytes) -> None:
        with self._backend.writing():
            self._writer.write(chunk)

    def finish(self) -> None:
        with self._backend.writing():
            self._writer.close()


class _FileSink:
    """Writes a file and syncs it, so that a power cut can't lose bytes that a committed row refers to."""

    def __init__(self, backend: InFolder, path: Path) -> None:
        self._backend = backend
        self._path = path

    def add(self, chunk: bytes) -> None:
        with self._backend.opened() as root, _open(root, self._path, "r+b") as file:
            room.require(self._backend.folder, len(chunk), 1)
            file.seek(0, os.SEEK_END)
            file.write(chunk)

    def finish(self) -> None:
        with self._backend.opened() as root:
            _sync([self._path, self._path.parent], root)


def _open(root: int, path: str | Path, mode: str) -> IO[bytes]:
    return open(path, mode, opener=partial(os.open, mode=0o666, dir_fd=root))


def _sync(paths: Sequence[Path], root: int | None = None) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY, dir_fd=root)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _key(location: Location) -> str:
    return markers.object_key(location.project_id, location.id)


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
