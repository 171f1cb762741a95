"""The archive of a dataset upload, made while it is sent.

A folder travels as a plain tar: images don't compress, and nothing is written to disk on the way. The same files
always give the same bytes, so an upload can be resumed at any offset.
"""

import hashlib
import os
import tarfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from tuneyard.errors import TuneyardError

OnBytes = Callable[[int, int], None]
"""Called with the bytes moved so far, and their total."""

BLOCK_BYTES = 2**20


class FileChanged(TuneyardError):
    def __str__(self) -> str:
        return f"{self.args[0]} changed during the upload. Try again when it is complete."


class Member(NamedTuple):
    name: str
    path: Path
    size: int
    modified_ns: int
    changed_ns: int
    """The ctime, which also moves when a file is rewritten and given its old modification time."""


def _member(name: str, path: Path) -> Member:
    found = path.stat()
    return Member(name, path, found.st_size, found.st_mtime_ns, found.st_ctime_ns)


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
            yield _member(prefix + entry.name, path)
        elif entry.is_dir() and path.resolve() not in skipped:
            yield from _walk(path, f"{prefix}{entry.name}/", skipped)
        elif not path.exists():
            raise TuneyardError(f"{path} is a link to {path.readlink()}, which is missing. Correct or remove the link.")


class Archive:
    """A folder as a tar, or an archive as it is. It can be read from any offset, and notices files that change."""

    def __init__(self, source: Path, exclude: Collection[Path] = ()) -> None:
        if not source.is_dir() and not source.is_file():
            raise TuneyardError(f"{source} is not a folder or a file. Check the path.")
        self._is_folder = source.is_dir()
        self._members = members(source, exclude) if self._is_folder else [_member("", source)]
        if not self._members:
            raise TuneyardError(f"{source} has no files in it.")
        self.name = "dataset.tar" if self._is_folder else source.name.encode(errors="replace").decode()
        self.size = sum(map(_size, self._parts()))
        digest = hashlib.sha256(os.fsencode(source.absolute()))
        for member in self._members:
            digest.update(ascii((member.name, member.size, member.modified_ns, member.changed_ns)).encode())
        self.fingerprint = digest.hexdigest()
        """Stays the same until a file is added, removed, renamed or written to."""

    def blocks(self, offset: int = 0) -> Iterator[bytes]:
        """The bytes from `offset` on, BLOCK_BYTES at a time."""
        block = bytearray()
        for part in self._parts():
            if offset and offset >= _size(part):
                offset -= _size(part)
                continue
            for piece in [part[offset:]] if isinstance(part, bytes) else _read(part, offset):
                block += piece
                if len(block) >= BLOCK_BYTES:
                    yield bytes(block[:BLOCK_BYTES])
                    del block[:BLOCK_BYTES]
            offset = 0
        if block:
            yield bytes(block)

    def _parts(self) -> Iterator[bytes | Member]:
        if not self._is_folder:
            yield from self._members
            return
        for member in self._members:
            header = tarfile.TarInfo(member.name)
            header.size = member.size
            yield from (header.tobuf(tarfile.PAX_FORMAT, "utf-8"), member, bytes(-member.size % tarfile.BLOCKSIZE))
        yield bytes(2 * tarfile.BLOCKSIZE)


def _size(part: bytes | Member) -> int:
    return len(part) if isinstance(part, bytes) else part.size


def _read(member: Member, offset: int) -> Iterator[bytes]:
    """No piece is given out before the file is known to be unchanged."""
    try:
        with member.path.open("rb") as file:
            file.seek(offset)
            for start in range(offset, max(member.size, 1), BLOCK_BYTES):
                piece, now = file.read(BLOCK_BYTES), os.fstat(file.fileno())
                same = (now.st_size, now.st_mtime_ns) == (member.size, member.modified_ns)
                # Backups and cloud drives move the ctime too, so it counts only where two reads of a file are joined.
                joins = not offset or now.st_ctime_ns == member.changed_ns
                if not (same and joins and len(piece) == min(BLOCK_BYTES, member.size - start)):
                    raise FileChanged(member.path)
                yield piece
    except FileNotFoundError:
        raise FileChanged(member.path) from None
