"""A worker's lease on one attempt, and the checks that tell the attempt when it must stop."""

import logging
import math
import time
from collections.abc import Callable

import sqlalchemy as sa
from tenacity import RetryCallState, Retrying

from models.core.errors import JobError
from store.attempts import HAND_BACK, Attempt
from store.errors import LeaseLost, StoreError, StoreMissing, Unavailable
from store.retries import retrying
from store.states import Request
from store.values import T
from workers.child import Child

_OUTAGE_SECONDS = 600
# A store that is missing rarely comes back without an operator, so the job soon gives up its slot and says why.
_REMOUNT_SECONDS = 2

log = logging.getLogger(__name__)


class Interrupted(Exception):
    """The attempt ends early, and the job goes back to the queue. Only a crash counts towards the retry limit."""

    def __init__(self, code: str, message: str, crashed: bool = False, out_of_memory: bool = False) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.crashed = crashed
        self.out_of_memory = out_of_memory


class Setback(Interrupted):
    """A fault of the worker or of storage. `lifted` tells whether it is gone, if that can be known without trying."""

    def __init__(self, code: str, message: str, of_dataset: bool = False, lifted: Callable[[], bool] | None = None):
        super().__init__(code, message)
        self.of_dataset = of_dataset
        """Whether every job on the same dataset would meet it."""
        self.lifted = lifted


class NoRoom(Exception):
    """The worker's disk can't hold what the attempt needs, even with an empty cache. The job is not at fault."""

    def __init__(self, needed: int) -> None:
        super().__init__(f"The attempt needs {needed} bytes of the worker's disk.")
        self.needed = needed


class Lease:
    """The worker's other threads write what they learn here, and the attempt's thread acts on it in `check`."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt
        self.job = job = attempt.job
        self.log = logging.LoggerAdapter(log, {"job_id": job.id, "attempt": job.attempt, "action": job.action})
        self.child: Child | None = None
        self.lost = False
        self.stop_deadline = math.inf
        """When a worker that is stopping gives up on the attempt."""
        self.has_unsaved_work = attempt.rank > 0  # The first worker of a gang needs the others while it saves.
        """Whether a pause or a stopping worker should give the job time to save, rather than kill it."""
        self.checks: list[Callable[[], None]] = []
        """Further checks, by which the attempt's other threads raise their errors in its main one."""
        self.renewed_at = time.monotonic()
        self._requested: str | None = None
        self._time_limit_at = time.monotonic() + (job.time_limit_seconds or math.inf) - job.run_seconds

    def renewed(self, requested: str | None) -> None:
        self.renewed_at, self._requested = time.monotonic(), requested
        if child := self.child:
            child.renew()

    @property
    def stopping(self) -> bool:
        return self._requested in (Request.PAUSE, HAND_BACK) or self.stop_deadline < math.inf

    def interruption(self) -> Interrupted:
        if self.stop_deadline < math.inf or self._requested == HAND_BACK:
            return Interrupted("handed_back", "A worker is stopping, and has handed the job back.")
        # The store turns this into `paused` or `cancelled`, unless the user has resumed the job since.
        return Interrupted("handed_back", "The attempt had already stopped for a pause, so another will start.")

    def check(self) -> None:
        """Raise if the attempt must end now."""
        now = time.monotonic()
        if self.lost:
            raise LeaseLost
        for check in self.checks:
            check()
        if now >= self._time_limit_at:
            limit = self.job.time_limit_seconds
            raise JobError("time_limit_exceeded", f"It ran for its time_limit_seconds of {limit:g}. Allow it longer.")
        if (
            self._requested == Request.CANCEL
            or now >= self.stop_deadline
            or (self.stopping and not self.has_unsaved_work)
        ):
            raise self.interruption()

    def with_retries(self, work: Callable[[], T]) -> T:
        """Retry `work` through an outage of the database or the blob store, for as long as the attempt may go on."""
        retry = self.retrying(Unavailable)

        def give_up(state: RetryCallState) -> bool:
            missing = state.outcome is not None and isinstance(state.outcome.exception(), StoreMissing)
            return retry.stop(state) or (missing and (state.seconds_since_start or 0) > _REMOUNT_SECONDS)

        return retry.copy(before=lambda _: self.check(), stop=give_up)(work)

    def query(self, read: Callable[[sa.Connection], T]) -> T:
        """Read from the database, with those retries."""

        def attempt() -> T:
            with self.attempt.store.db.read() as db:
                return read(db)

        return self.with_retries(attempt)

    def retrying(self, errors: type[StoreError]) -> Retrying:
        retry = retrying(errors, _OUTAGE_SECONDS, self.log, "the store")
        return retry.copy(stop=lambda state: retry.stop(state) or time.monotonic() > self.stop_deadline)
