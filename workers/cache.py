"""The worker's local copies of blobs and features, of which the least recently used are evicted first.

An attempt gets hard links to the files that it needs, so eviction by any worker on the machine can't take them
away. Features are read in place, and a job recomputes one that has been evicted.
"""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from models.core.files import atomic_write

_FILES = "files"


class Cache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def of(self, project_id: int) -> Path:
        return self._folder / str(project_id)

    def take(self, project_id: int, sha256: str, size: int, target: Path) -> bool:
        """Put the cached file at `target`, if there is one."""
        entry = self._entry(project_id, sha256)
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

    def add(self, project_id: int, sha256: str, source: Path) -> None:
        """Keep a file that is known to have this hash, and that nothing will write to again."""
        entry = self._entry(project_id, sha256)
        with suppress(OSError):  # A cache that can't be written must not fail the job.
            entry.parent.mkdir(parents=True, exist_ok=True)
            _link(source, entry)

    def trim(self, limit: int, busy_since: Mapping[int, float]) -> None:
        """Evict unused entries down to `limit` bytes. `busy_since` is when each project's oldest running job began."""
        # Sorting millions of entries would take much memory. So one pass sums their sizes by the second of their
        # last use, which gives a cutoff time, and a second pass deletes what is older.
        total, spare = 0, Counter[int]()
        for _, size, used in self._entries(busy_since):
            total += size
            if used is not None:
                spare[used] += size
        excess, cutoff = total - limit, -1
        if excess <= 0:
            return
        for cutoff in sorted(spare):
            if spare[cutoff] >= excess:
                break
            excess -= spare[cutoff]
        for path, size, used in self._entries(busy_since):
            if used is not None and (used < cutoff or (used == cutoff and excess > 0)):
                Path(path).unlink(missing_ok=True)
                excess -= size if used == cutoff else 0

    def _entry(self, project_id: int, sha256: str) -> Path:
        return self._folder.joinpath(str(project_id), _FILES, sha256[:2], sha256)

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
                yield path, found.st_size, None if touched or found.st_nlink > 1 else int(found.st_mtime)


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
