"""The names of the cache entries that a job derives from a dataset, and the room that it has for them.

A name starts with the hashes of what the entry is made from. So a worker can tell what goes with a deleted dataset.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

HASH_PREFIX = 16
"""The characters of a hash that a name holds."""
_MOST_SOURCES = 10
_BLOCK_BYTES = 4096


def hashes_in(key: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[0-9a-f]{64}", key)))


def entry_path(folder: Path, key: str, recipe: str = "") -> Path:
    """`key` has the hashes of the files or the manifest that the entry is made from. With `recipe`, it covers all."""
    sources = "-".join(sha256[:HASH_PREFIX] for sha256 in hashes_in(key)[:_MOST_SOURCES])
    digest = hashlib.sha256((key + recipe).encode()).hexdigest()[:40]
    return folder / f"{digest[:2]}/{sources}.{digest}"


def sources_of(name: str) -> list[str]:
    """For an entry, or the temporary file that is to become it."""
    return name.lstrip(".").partition(".")[0].split("-")


def on_disk(size: int) -> int:
    """What a file of this size takes, in whole blocks. For small images that is much more."""
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


@dataclass
class Room:
    """The bytes that a job may still fill with decoded pictures and features."""

    left: int

    def take(self, size: int) -> bool:
        """Count an entry of this size, if it fits."""
        fits = on_disk(size) <= self.left
        self.left -= on_disk(size) * fits
        return fits
