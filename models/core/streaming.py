"""A job's side of streaming: it asks its worker for files, and keeps the one that it is reading from being evicted.

A request is a line of hashes on a Unix socket. The worker answers with one byte once the first of those files is on the
disk, with as many of the others as it has room for. It evicts nothing more until the job has sent a byte back, and
never a file that has a shared lock. If it can't get a file it doesn't answer, and ends the job itself.
"""

import fcntl
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_this_thread = threading.local()


class _Reading:
    """A shared lock on a file, for as long as this object lasts."""

    _descriptor: int | None = None

    def __init__(self, path: Path) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)
        if not os.path.samestat(os.fstat(self._descriptor), path.stat()):  # It was evicted just before the lock.
            raise FileNotFoundError(path)

    def __del__(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


@contextmanager
def requested(server: Path, hashes: list[str]) -> Iterator[None]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(server))
        connection.sendall(" ".join(hashes).encode() + b"\n")
        if not connection.recv(1):
            raise ConnectionError("The worker has stopped serving the dataset's files.")
        try:
            yield
        finally:
            connection.sendall(b"\n")


def hold(server: Path, path: Path) -> None:
    """Have this file on the disk until the calling thread holds another, or ends."""
    _this_thread.reading = None
    with suppress(FileNotFoundError):
        _this_thread.reading = _Reading(path)
        return
    with requested(server, [path.name]):
        _this_thread.reading = _Reading(path)
