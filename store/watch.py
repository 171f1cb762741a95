"""Waiting for a job or a dataset to change, with one polling query for all waiters."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

import sqlalchemy as sa
from more_itertools import chunked

from store.background import PeriodicTask
from store.database import Database
from store.states import CHECK
from store.tables import datasets, jobs

_IDS: sa.BindParameter[list[str]] = sa.bindparam("ids", expanding=True)
_REVISIONS = sa.union_all(
    sa.select(jobs.c.id, jobs.c.revision).where(jobs.c.id.in_(_IDS), jobs.c.action != CHECK),
    sa.select(datasets.c.id, datasets.c.revision).where(datasets.c.id.in_(_IDS)),
)


@dataclass(eq=False)
class _Waiter:
    id: str
    revision: int
    loop: asyncio.AbstractEventLoop
    changed: asyncio.Event


class Watcher:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._waiters: set[_Waiter] = set()
        self._lock = threading.Lock()
        self._poller = PeriodicTask("watcher", self._poll)

    async def changed(self, id: str, revision: int, timeout: float) -> bool:
        """Wait until the job or dataset has another revision, or is deleted. False if the time ran out first.

        A revision changes with the status, with each event, and with the status of a step of the job's chain.
        """
        waiter = _Waiter(id, revision, asyncio.get_running_loop(), asyncio.Event())
        with self._lock:
            self._waiters.add(waiter)
        self._poller.wake()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await waiter.changed.wait()
            return waiter.changed.is_set()
        finally:
            with self._lock:
                self._waiters.discard(waiter)

    def poll_now(self) -> None:
        if self._waiters:
            self._poller.wake()

    def end_waits(self) -> None:
        """Wake every waiter, as if all had changed."""
        self._notify(list(self._waiters), {})

    def close(self) -> None:
        self._poller.stop()

    def _notify(self, waiters: list[_Waiter], revisions: dict[str, int]) -> None:
        for waiter in waiters:
            if revisions.get(waiter.id) != waiter.revision:
                with suppress(RuntimeError):  # Its event loop has closed.
                    waiter.loop.call_soon_threadsafe(waiter.changed.set)

    def _poll(self) -> None:
        with self._lock:
            waiters = list(self._waiters)
        if not waiters:
            self._poller.seconds = None
            return
        self._poller.seconds = 0.5
        started = time.thread_time()
        revisions: dict[str, int] = {}
        with self._db.read() as db:
            for ids in chunked({waiter.id for waiter in waiters}, 1000):
                revisions.update((row.id, row.revision) for row in db.execute(_REVISIONS, {"ids": ids}))
        self._notify(waiters, revisions)
        # Pauses in proportion to the query's cost keep polling under a tenth of a core, however many wait.
        cost = time.thread_time() - started
        self._poller.seconds = max(0.04, 20 * cost)
        time.sleep(min(0.5, 10 * cost))
