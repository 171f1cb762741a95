"""The space that blobs leave free on their disk. A database on a full disk can't even delete, so it never recovers."""

import shutil
from pathlib import Path

from store.errors import StorageFull

_MIB = 2**20


def require(folder: Path, size: int, reserves: int, reusable: int = 0) -> None:
    """Refuse `size` more bytes unless they leave that many reserves free. `reusable` is free space inside a file."""
    total, _, free = shutil.disk_usage(folder)
    reserve = min(max(total // 50, 16 * _MIB), 256 * _MIB)
    if total and size + reserves * reserve > free + reusable:  # Some network file systems report no size at all.
        raise StorageFull("The service's disk has too little room for this. Delete datasets or jobs, or add space.")
