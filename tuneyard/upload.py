"""The archive of a dataset upload, made while it is sent.

A folder travels as a plain tar: images don't compress, and nothing is written to disk on the way. The same files
always give the same bytes, so a repeated upload is recognised and stored once.
"""

import os
import tarfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tuneyard.errors import TuneyardError

OnBytes = Callable[[int, int], None]
"""Called with the bytes moved so far, and their total."""

_CHUNK = 2**20


class Member(NamedTuple):
    name: str
    path: Path
    size: int


def members(folder: Path, exclude: Collection[Path] = ()) -> list[Member]:
    """The files under `folder` in a fixed order, with links followed and hidden names left out."""
    return list(_walk(folder, "", frozenset(path.resolve() for path in exclude)))


def _walk(folder: Path, prefix: str, skipped: frozenset[Path]) -> Iterator[Member]:
    skipped |= {folder.resolve()}  # a link to a folder above would never end
    with os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=lambda entry: entry.name)
    for entry in entries:
        path = Path(entry.path)
        if entry.is_file():
            yield Member(prefix + entry.name, path, entry.stat().st_size)
        elif entry.is_dir() and path.resolve() not in skipped:
            yield from _walk(path, f"{prefix}{entry.name}/", skipped)
        elif not path.exists():
            raise TuneyardError(f"{path} is a link to {path.readlink()}, which is missing. Correct or remove the link.")


class Archive:
    """A folder as a tar, or an archive as it is, with as much of a file's interface as httpx needs to upload it."""

    def __init__(self, source: Path, exclude: Collection[Path], on_progress: OnBytes | None) -> None:
        if not source.is_dir() and not source.is_file():
            raise TuneyardError(f"{source} is not a folder or a file. Check the path.")
        self._is_folder = source.is_dir()
        self._members = members(source, exclude) if self._is_folder else [Member("", source, source.stat().st_size)]
        if not self._members:
            raise TuneyardError(f"{source} has no files in it.")
        self._on_progress = on_progress
        self.name = "dataset.tar" if self._is_folder else source.name.encode(errors="replace").decode()
        self.size = sum(len(part) if isinstance(part, bytes) else part.size for part in self._parts())
        self.seek(0)

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Only rewinds, as a retry does, or gives the size."""
        self._chunks = (chunk for part in self._parts() for chunk in _read(part))
        self._position = 0
        return self.size if whence == os.SEEK_END else 0

    def read(self, size: int) -> bytes:
        """Whole chunks, so it may return more than `size` bytes."""
        data = bytearray()
        while len(data) < size and (chunk := next(self._chunks, None)) is not None:
            data += chunk
        self._position += len(data)
        if self._on_progress:
            self._on_progress(self._position, self.size)
        return bytes(data)

    def _parts(self) -> Iterator[bytes | Member]:
        if not self._is_folder:
            yield from self._members
            return
        for member in self._members:
            header = tarfile.TarInfo(member.name)
            header.size = member.size
            yield from (header.tobuf(tarfile.PAX_FORMAT, "utf-8"), member, bytes(-member.size % tarfile.BLOCKSIZE))
        yield bytes(2 * tarfile.BLOCKSIZE)


def _read(member: bytes | Member) -> Iterator[bytes]:
    if isinstance(member, bytes):
        yield member
        return
    left = member.size
    with member.path.open("rb") as file:
        while left and (chunk := file.read(min(left, _CHUNK))):
            left -= len(chunk)
            yield chunk
        if left or file.read(1):
            raise TuneyardError(f"{member.path} changed during the upload. Try again when it is complete.")
