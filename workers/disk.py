"""The worker's disk: its scratch folder and its cache, and what it does when they no longer fit."""

import logging
import math
import os
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from store import datasets
from store.background import PeriodicTask
from store.errors import Unavailable
from store.handle import Store
from store.retries import retrying
from store.settings import Settings
from workers.cache import Cache
from workers.layout import Layout
from workers.lease import NoRoom
from workers.scratch import Scratch

_LEAST_FREE_BYTES = 16 * 2**20
_LEAST_SECONDS_BETWEEN_TRIMS = 1
_MOST_UNUSED_SHARE = 0.75
"""Of the room that is free or could be freed. On a small disk, old entries thus give way before a job's writes fail."""

log = logging.getLogger(__name__)


@dataclass
class _User:
    """An attempt that is running."""

    project_id: int
    since: float
    set_aside: int = 0
    """The bytes in its folder that count towards the cache's limit, though they are not in the cache."""
    swept_with: Store | None = None
    """Set if deleted data was swept meanwhile. The attempt may have cached more of that since."""


class Disk:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self.scratch = Scratch(settings.home, worker_id)
        self.cache = Cache(settings.home / "cache")
        self._limit = settings.cache_bytes
        self._users: dict[Layout, _User] = {}
        self._lock = threading.Lock()
        self._ran_out = False
        self.unused = 0
        """The bytes that could be evicted, as of the last trim."""
        self._sweep_again: Store | None = None
        self._trimmer = PeriodicTask("cache", self._trim_in_background)

    @contextmanager
    def attempt_folder(self, project_id: int) -> Iterator[Layout]:
        """A folder for one attempt. While it is in use, no cached feature that the project reads is evicted."""
        user = _User(project_id, time.time())
        try:
            with self.scratch.attempt() as layout:
                with self._lock:
                    self._users[layout] = user
                self._trimmer.wake()
                try:
                    yield layout
                finally:
                    # The listing says which entries belong to a dataset, so it is to be evicted after them.
                    with suppress(OSError):
                        os.utime(layout.listing)
                    with self._lock:
                        del self._users[layout]
                        self._sweep_again = self._sweep_again or user.swept_with
        finally:
            self._trimmer.wake()

    def clear_for(self, needed: int, wanted: int = 0) -> None:
        """Evict until the `needed` bytes are free, and if possible the `wanted` ones too."""
        self._evict(needed + wanted - self.free)
        if self.free < needed:
            raise NoRoom(needed)

    def set_aside(self, layout: Layout, size: int) -> None:
        """Make the cache smaller by what an attempt is going to keep in its own folder."""
        self._users[layout].set_aside = size
        self._trimmer.wake()

    def forget_deleted(self, store: Store) -> None:
        """Remove the copies of datasets and models that have been deleted, and all that was derived from those."""
        with self._lock:
            for user in self._users.values():
                user.swept_with = store
        self._sweep(store)

    def make_room(self) -> None:
        """A write has failed for lack of space, so evict all of the cache that is not in use."""
        self._ran_out = True
        self._trim(0)
        if self.full:
            log.error("The disk of %s is full. This worker takes no jobs until it has room.", self.scratch.folder)

    @property
    def full(self) -> bool:
        """Whether the disk is still full. The worker must then claim nothing, since every job would fail on it."""
        if self._ran_out and self.free >= _LEAST_FREE_BYTES:
            self._ran_out = False
        return self._ran_out

    @property
    def free(self) -> int:
        return shutil.disk_usage(self.scratch.folder).free

    def close(self) -> None:
        self._trimmer.stop(0)
        self.scratch.close()

    def _sweep(self, store: Store) -> None:
        patiently = retrying(Unavailable, math.inf, log, "the database")
        for project_id in self.cache.projects():
            self.cache.forget(project_id, partial(patiently, datasets.still_there, store, project_id))

    def _evict(self, size: float) -> None:
        if size > 0:
            self._trim(self._trim(math.inf) - size)

    def _trim(self, limit: float) -> int:
        with self._lock:
            oldest_last = sorted(((user.project_id, user.since) for user in self._users.values()), reverse=True)
        total, self.unused = self.cache.trim(limit, dict(oldest_last))
        return total

    def _trim_in_background(self) -> None:
        """Running attempts fill the cache, so it is trimmed again and again until the last has ended."""
        started = time.thread_time()
        with self._lock:
            users, store, self._sweep_again = list(self._users.values()), self._sweep_again, None
        self._trim(self._limit - sum(user.set_aside for user in users))
        self._evict(self.unused - _MOST_UNUSED_SHARE * (self.free + self.unused))
        if store:
            self._sweep(store)
        # Sleeping 20 times as long as the scan took keeps a large cache from using more than 5% of a core.
        time.sleep(20 * (time.thread_time() - started))
        self._trimmer.seconds = _LEAST_SECONDS_BETWEEN_TRIMS if users else None
