"""The worker's disk: its scratch folder and its cache, and what it does when they no longer fit."""

import logging
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from store.background import PeriodicTask
from store.settings import Settings
from workers.cache import Cache
from workers.layout import Layout
from workers.scratch import Scratch

_LEAST_FREE_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


class Disk:
    def __init__(self, settings: Settings, worker_id: str) -> None:
        self.scratch = Scratch(settings.home, worker_id)
        self.cache = Cache(settings.home / "cache")
        self._limit = settings.cache_bytes
        self._users: list[tuple[int, float]] = []
        self._lock = threading.Lock()
        self._ran_out = False
        self._trimmer = PeriodicTask("cache", self._trim_in_background)

    @contextmanager
    def attempt_folder(self, project_id: int) -> Iterator[Layout]:
        """A folder for one attempt. While it is in use, no cached feature that the project reads is evicted."""
        user = (project_id, time.time())
        with self._lock:
            self._users.append(user)
        try:
            with self.scratch.attempt() as layout:
                yield layout
        finally:
            with self._lock:
                self._users.remove(user)
            self._trimmer.wake()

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

    def _trim(self, limit: int) -> None:
        with self._lock:
            oldest_last = sorted(self._users, reverse=True)
        self.cache.trim(limit, dict(oldest_last))

    def _trim_in_background(self) -> None:
        started = time.thread_time()
        self._trim(self._limit)
        # Sleeping 20 times as long as the scan took keeps a large cache from using more than 5% of a core.
        time.sleep(20 * (time.thread_time() - started))
