"""Serves a dataset that is too large for the disk to a running job, a few files at a time.

The job's process has no credentials, so it asks its supervisor. `models.core.streaming` describes the exchange.
"""

import fcntl
import math
import socket
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from models.core.cache_entries import on_disk
from models.core.contract import DatasetFiles
from store.errors import Unavailable
from workers.inputs import FileSource
from workers.layout import Layout, ListedFile, listing_offsets, read_listing
from workers.lease import Lease
from workers.transfer import in_batches

_PATIENCE_SECONDS = 480
"""Less than a job waits for its data loaders, so that a store which hangs is never taken for a crash of the job."""
_READ_AHEAD = 64
_NEARBY_BYTES = 2**14
_SHARE_OF_A_REQUEST = 0.25


@contextmanager
def streamed(source: FileSource, layout: Layout, lease: Lease, limit: int) -> Iterator[DatasetFiles]:
    """Serve files for as long as the block lasts. Whatever goes wrong with that is raised by `lease.check`."""
    # A socket's path may be only about 100 characters long, which rules out the attempt's folder.
    with TemporaryDirectory(prefix="tuneyard-") as private:
        files = DatasetFiles(layout.manifest, layout.files, Path(private, "files"))
        with closing(_Server(_Window(source, layout, limit), str(files.server))) as server:
            lease.checks.append(server.check)
            try:
                yield files
            finally:
                lease.checks.remove(server.check)


class _Window:
    """The part of the dataset that is on the disk. The files that were asked for longest ago make room for new ones."""

    def __init__(self, source: FileSource, layout: Layout, limit: int) -> None:
        self._source = source
        self._listing = layout.listing
        self._offsets = listing_offsets(layout.listing)
        self._path = DatasetFiles(layout.manifest, layout.files).path
        self._incoming = layout.incoming
        self._incoming.mkdir()
        self._limit = limit
        self._present: OrderedDict[str, int] = OrderedDict()
        self._used = 0
        self._last_offset = -math.inf

    def bring(self, hashes: list[str]) -> None:
        """The first of these files, and the others as far as they fit."""
        missing, size = [], 0
        for file in self._wanted(hashes):
            if file.sha256 in self._present:
                self._present.move_to_end(file.sha256)
            elif file.sha256 == hashes[0] or size + on_disk(file.size) <= _SHARE_OF_A_REQUEST * self._limit:
                missing.append(file)
                size += on_disk(file.size)
        self._evict(self._limit - size, keep=hashes[0])
        for batch in in_batches(missing, lambda file: file.size):
            # The job opens files without asking, so each gets its name only once it is whole and matches its hash.
            self._source.bring(batch, self._incoming.joinpath, keep=False)
            for file in batch:
                (path := self._path(file.sha256)).parent.mkdir(exist_ok=True)
                (self._incoming / file.sha256).rename(path)
                self._present[file.sha256] = on_disk(file.size)
                self._used += on_disk(file.size)

    def _wanted(self, hashes: list[str]) -> list[ListedFile]:
        """A job that asks for single files which are listed near each other is going through all, so gets the next."""
        offsets = [self._offsets[bytes.fromhex(sha256)] for sha256 in dict.fromkeys(hashes)]
        if len(offsets) > 1:
            return [next(read_listing(self._listing, offset)) for offset in offsets]
        in_order = abs(offsets[0] - self._last_offset) < _NEARBY_BYTES
        self._last_offset = offsets[0]
        return list(islice(read_listing(self._listing, offsets[0]), _READ_AHEAD if in_order else 1))

    def _evict(self, limit: int, keep: str) -> None:
        for _ in range(len(self._present)):
            if self._used <= limit:
                return
            sha256 = next(iter(self._present))
            if sha256 != keep and _remove_unless_read(self._path(sha256)):
                self._used -= self._present.pop(sha256)
            else:
                self._present.move_to_end(sha256)


def _remove_unless_read(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        path.unlink()
    return True


class _Server:
    """Answers one request at a time, in a thread of its own, so that the supervisor goes on watching the job."""

    def __init__(self, window: _Window, address: str) -> None:
        self._window = window
        self._address = address
        self._error: Exception | None = None
        self._deadline = math.inf
        self._closed = threading.Event()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)
        self._thread = threading.Thread(target=self._serve, name="streaming", daemon=True)
        self._thread.start()

    def check(self) -> None:
        if self._error:
            raise self._error
        if time.monotonic() > self._deadline:
            raise Unavailable(f"The dataset's files could not be fetched for {_PATIENCE_SECONDS} seconds.")

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError), socket.socket(socket.AF_UNIX) as waker:
            waker.setblocking(False)
            waker.connect(self._address)
        self._thread.join(1)  # One that is waiting for the store ends by itself later.

    def _serve(self) -> None:
        with self._listener:
            while not self._closed.is_set():
                # A data loader may be ended at any time, also in the middle of a request.
                with suppress(ConnectionError), self._listener.accept()[0] as job, job.makefile("rb") as request:
                    if (line := request.readline()).endswith(b"\n"):
                        self._bring(line.decode().split())
                        job.sendall(b"\n")
                        request.read(1)

    def _bring(self, hashes: list[str]) -> None:
        self._deadline = time.monotonic() + _PATIENCE_SECONDS
        try:
            self._window.bring(hashes)
        except Exception as error:
            # The job is left waiting until the supervisor has ended it. So it can't take the file for a bad one.
            self._error = error
            self._closed.wait()
        self._deadline = math.inf
