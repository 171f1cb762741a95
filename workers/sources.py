"""Brings a new dataset's archive to the worker's disk: from the parts of its upload, or from S3.

The objects under an S3 prefix are packed as a tar. So their keys are never used as paths in the supervisor, and they
pass the same checks as the names in an upload.
"""

import json
import tarfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from tempfile import TemporaryFile
from typing import IO

import sqlalchemy as sa

from models.core.errors import DataError
from store import blobs, buckets, quotas
from store.blobs import CHUNK_BYTES, Blob, Role
from store.buckets import Object, Source
from store.database import Row
from store.errors import Invalid, QuotaFull
from store.tables import blob_refs as refs
from workers.context import AttemptContext
from workers.room import clear_for_check
from workers.transfer import in_batches

_REQUESTS_AT_ONCE = 16


def fetch_archive(context: AttemptContext, dataset: Row) -> bool:
    """Write `layout.archive`, and say whether the dataset has one. Raises DataError if its `url` can't be used."""
    parts = context.transfer.owned(dataset.id, Role.UPLOAD)
    clear_for_check(context, sum(part.size for part in parts.values()))
    if not parts and not dataset.url:
        return False
    context.reports.stage("fetching")
    with context.layout.archive.open("wb") as out:
        for name in sorted(parts):
            context.lease.with_retries(partial(_copy_part, context, parts[name], out, out.tell()))
        if dataset.url:
            try:
                _import(context, dataset.url, out)
            except (Invalid, QuotaFull) as error:
                raise DataError(error.code, error.message) from None
    return True


def _copy_part(context: AttemptContext, part: Blob, out: IO[bytes], offset: int) -> None:
    out.seek(offset)  # A retry writes over what the last try left.
    for chunk in blobs.read(context.lease.attempt.store, part):
        context.lease.check()
        out.write(chunk)


def _import(context: AttemptContext, url: str, out: IO[bytes]) -> None:
    buckets.check_url(context.settings, url)
    source = Source(url)
    if archive := context.lease.with_retries(source.archive):
        out.writelines(data for *_, data in _download(context, source, list(_within_limits(context, [archive]))))
        return
    # The whole listing comes first, so that too large a prefix is refused before any download.
    with TemporaryFile("w+", dir=context.layout.folder) as listing:
        if not context.lease.with_retries(partial(_write_listing, context, source, listing)):
            raise DataError("url_not_found", f"There is no object at or under {url}. Check the address.")
        listing.seek(0)
        for found, start, data in _download(context, source, (Object(*json.loads(line)) for line in listing)):
            if start == 0:
                header = tarfile.TarInfo(found.key.removeprefix(source.key))
                header.size = found.size
                out.write(header.tobuf(tarfile.PAX_FORMAT, "utf-8"))
            out.write(data + bytes(-len(data) % tarfile.BLOCKSIZE))
    out.write(bytes(2 * tarfile.BLOCKSIZE))


def _write_listing(context: AttemptContext, source: Source, listing: IO[str]) -> bool:
    listing.seek(0)
    listing.truncate()
    listing.writelines(json.dumps(found) + "\n" for found in _within_limits(context, source.listing()))
    return listing.tell() > 0


def _within_limits(context: AttemptContext, objects: Iterable[Object]) -> Iterator[Object]:
    """The objects, checked against the limits as they come, and at the end against the quota and the disk."""
    entries, size, total = context.settings.max_entries, context.settings.max_unpacked_bytes, 0
    for count, found in enumerate(objects, 1):
        context.lease.check()
        total += found.size
        if count > entries:
            raise DataError("too_many_entries", f"The prefix has more than {entries} objects. Name a part of it.")
        if total > size:
            raise DataError("archive_too_large", f"The data has more than the limit of {size} bytes. Split it.")
        yield found
    store, job = context.lease.attempt.store, context.lease.job
    # Files that an earlier attempt stored show that the data was admitted, and they would now count twice.
    resumed = sa.exists().where(refs.c.owner_id == job.id, refs.c.role == Role.FILE).select()
    if not context.lease.query(lambda db: db.scalar(resumed)):
        context.lease.query(lambda db: quotas.require(store, db, job.project_id, total))
    clear_for_check(context, total)


def _download(
    context: AttemptContext, source: Source, objects: Iterable[Object]
) -> Iterator[tuple[Object, int, bytes]]:
    """Each chunk of each object in order, with its offset. A batch of chunks is fetched at once."""
    chunks = (
        (found, start, min(start + CHUNK_BYTES, found.size))
        for found in objects
        for start in range(0, max(found.size, 1), CHUNK_BYTES)
    )
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:

        def fetch(batch: Iterable[tuple[Object, int, int]]) -> list[bytes | None]:
            return list(pool.map(lambda chunk: source.read(*chunk), batch))

        for batch in in_batches(chunks, lambda chunk: chunk[2] - chunk[1]):
            for (found, start, _), data in zip(batch, context.lease.with_retries(partial(fetch, batch)), strict=True):
                if data is not None:
                    yield found, start, data
