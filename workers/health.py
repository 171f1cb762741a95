"""What keeps a worker from running jobs: a fault that stops all of them, or a hold on one job or dataset.

Neither is the job's fault. It waits with the worker's message as its reason, and any other worker may run it.
"""

import logging
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from store.errors import StoreError
from store.handle import Store
from workers.disk import Disk
from workers.lease import Setback

_FIRST_HOLD_SECONDS, _LONGEST_HOLD_SECONDS = 1, 600

log = logging.getLogger(__name__)


class _Hold(NamedTuple):
    setback: Setback
    seconds: float
    since: float

    @property
    def over(self) -> bool:
        lifted = self.setback.lifted
        return time.monotonic() - self.since >= self.seconds or bool(lifted and lifted())


class Health:
    def __init__(self, store: Store, disk: Disk, on_change: Callable[[], None]) -> None:
        self.disk = disk
        self.fault: str | None = None
        self.holds: dict[str, str] = {}
        """The message for each job's or dataset's id."""
        self._store = store
        self._on_change = on_change
        self._lock = threading.Lock()
        self._recent: dict[str, _Hold] = {}

    def hold(self, id: str, setback: Setback) -> None:
        """Pass over a job, or a dataset's jobs. Where only trying shows if the fault is gone, the pauses grow."""
        with self._lock:
            seconds = 2 * self._recent[id].seconds if id in self._recent else _FIRST_HOLD_SECONDS
            seconds = _LONGEST_HOLD_SECONDS if setback.lifted else min(seconds, _LONGEST_HOLD_SECONDS)
            self._recent[id] = _Hold(setback, seconds, time.monotonic())
            self.holds = self.holds | {id: setback.message}
        self.fault = self._find_fault()
        self._on_change()

    def check(self) -> None:
        before = self.fault, self.holds
        self.fault = self._find_fault()
        with self._lock:
            self.holds = {id: message for id, message in self.holds.items() if not self._recent[id].over}
            long_ago = time.monotonic() - 6 * _LONGEST_HOLD_SECONDS
            self._recent = {id: hold for id, hold in self._recent.items() if hold.since > long_ago}
        if (self.fault, self.holds) != before:
            self._on_change()

    def _find_fault(self) -> str | None:
        if self.disk.full:
            return "Its disk is full. Free some space under TUNEYARD_HOME."
        try:
            self._store.backends.probe()
        except StoreError as error:
            if error.message != self.fault:
                log.error("This worker takes no jobs for now. %s", error.for_operator)
            return error.message
        return None
