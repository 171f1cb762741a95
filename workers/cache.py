"""The worker's local copies of blobs and features, of which the least recently used are evicted first.

An attempt gets hard links to the files that it needs, so eviction by any worker on the machine can't take them
away. Features are read in place, and a job recomputes one that has been evicted.

An entry's name starts with what it comes from: the id of a dataset or a job, or the hashes of a dataset's files.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from models.core.cache_entries import HASH_PREFIX, on_disk, sources_of
from models.core.files import atomic_write
from store.values import is_id
from workers.layout import LISTING, read_listing

_FILES = "files"
_FROM_USERS_DATA = (_FILES, "pictures", "features")


class Usage(NamedTuple):
    total: int
    unused: int
    """The bytes that no running attempt needs."""


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, project_id: int) -> Path:
        return self._folder / str(project_id)

    def take(self, project_id: int, name: str, size: int, target: Path) -> bool:
        """Put the cached file at `target`, if there is one."""
        entry = self._entry(project_id, name)
        try:
            # Entries aren't synced to the disk, so a power cut can leave one short.
            if entry.stat().st_size != size:
                entry.unlink()
                return False
            os.utime(entry)
            _link(entry, target)
        except FileNotFoundError:
            return False
        return True

    def add(self, project_id: int, name: str, source: Path) -> None:
        """Keep a file that has been checked against its hash, and that nothing will write to again."""
        entry = self._entry(project_id, name)
        with suppress(OSError):  # A cache that can't be written must not fail the job.
            entry.parent.mkdir(parents=True, exist_ok=True)
            _link(source, entry)

    def projects(self) -> list[int]:
        return [int(folder.name) for folder in self._folder.glob("*") if folder.name.isdecimal()]

    def forget(self, project_id: int, still_there: Callable[[set[str]], set[str]]) -> None:
        """Remove all that comes from no dataset or job that the project still has.

        `still_there` gives those of some ids that it has, and the hashes of those datasets' manifests. Files, and what
        is derived from them, stay only if the cache has the listing of such a dataset, and that names them.
        """
        ids, unclaimed, listings = set[str](), set[str](), []
        for folder, name in self._users_data(project_id):
            sources = sources_of(name)
            unclaimed.update(source[:HASH_PREFIX] for source in sources)
            if is_id(sources[0]):
                ids.add(sources[0])
                listings += [(sources[0], Path(folder, name))] * name.endswith(LISTING)
        alive = still_there(ids)
        unclaimed.difference_update(each[:HASH_PREFIX] for each in alive)
        for id, listing in listings:
            with suppress(FileNotFoundError, ValueError):  # It has just been evicted, or a power cut left it short.
                unclaimed.difference_update(file.sha256[:HASH_PREFIX] for file in read_listing(listing) if id in alive)
        for folder, name in self._users_data(project_id) if unclaimed else ():
            if any(source[:HASH_PREFIX] in unclaimed for source in sources_of(name)):
                Path(folder, name).unlink(missing_ok=True)

    def trim(self, limit: float, busy_since: Mapping[int, float]) -> Usage:
        """Evict unused entries down to `limit` bytes. `busy_since` is when each project's oldest running job began."""
        # Sorting millions of entries would take much memory. So one pass sums their sizes by the second of their
        # last use, which gives a cutoff time, and a second pass deletes what is older.
        total, spare = 0, Counter[int]()
        for _, size, used in self._entries(busy_since):
            total += size
            if used is not None:
                spare[used] += size
        excess, cutoff, evicted = total - limit, -1, 0
        if excess <= 0:
            return Usage(total, spare.total())
        for cutoff in sorted(spare):
            if spare[cutoff] >= excess:
                break
            excess -= spare[cutoff]
        for path, size, used in self._entries(busy_since):
            if used is not None and (used < cutoff or (used == cutoff and excess > 0)):
                Path(path).unlink(missing_ok=True)
                excess -= size if used == cutoff else 0
                evicted += size
        return Usage(total - evicted, spare.total() - evicted)

    def _entry(self, project_id: int, name: str) -> Path:
        return self._folder.joinpath(str(project_id), _FILES, name[:2], name)

    def _users_data(self, project_id: int) -> Iterator[tuple[str, str]]:
        """The folder and name of each entry, apart from traced graphs and compiled kernels."""
        for kind in _FROM_USERS_DATA:
            for folder, _, names in os.walk(self.of(project_id) / kind):
                yield from ((folder, name) for name in names)

    def _entries(self, busy_since: Mapping[int, float]) -> Iterator[tuple[str, int, int | None]]:
        """Each entry's path, its size, and the second of its last use or None if it is in use."""
        since = {str(project_id): time for project_id, time in busy_since.items()}
        for folder, _, names in os.walk(self._folder):
            project, kind, *_ = *Path(folder).relative_to(self._folder).parts, "", ""
            for name in names:
                try:
                    found = os.lstat(path := f"{folder}/{name}")
                except FileNotFoundError:
                    continue
                # A file's time comes from a coarser clock than ours, so allow one second.
                touched = kind != _FILES and project in since and found.st_mtime >= since[project] - 1
                yield path, on_disk(found.st_size), None if touched or found.st_nlink > 1 else int(found.st_mtime)


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except FileNotFoundError:
        raise
    except OSError:  # The two lie on different file systems, or on one without hard links.
        with atomic_write(target) as temporary:
            shutil.copyfile(source, temporary)
