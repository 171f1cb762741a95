"""A worker's slots: claiming jobs for the free ones, and renewing the leases of the busy ones."""

import logging
import math
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress

from store import dispatch, scheduling
from store.errors import LeaseLost, StoreError
from store.fleet import Heartbeat, Slot
from store.handle import Store
from store.states import DEVICES, QUEUES
from workers.attempt import run_attempt
from workers.child import ForkServer
from workers.devices import threads_of_a_job, threads_of_a_slot
from workers.health import Health
from workers.lease import Lease

log = logging.getLogger(__name__)


class Slots:
    def __init__(self, store: Store, me: Heartbeat, servers: Mapping[str, ForkServer], health: Health) -> None:
        """`servers` has the fork server for each kind of slot."""
        self._store, self._me, self._servers, self._health = store, me, servers, health
        self._threads = threads_of_a_slot(store.settings, sum(slot.kind in DEVICES for slot in me.slots))
        self._claiming = threading.Lock()
        self._changed = threading.Condition()
        self._leases: set[Lease] = set()
        self.stop_deadline = math.inf

    def wanted_queues(self) -> set[str]:
        return {queue for vacancy in self._vacancies() for queue in QUEUES[vacancy.kind]}

    def run_next(self, queue: str | None, on_change: Callable[[], None]) -> list[str]:
        """Run the best ready job, and then more until none is left. Returns their ids.

        With a `queue`, the first is for a slot that serves it. `on_change` is called after every claim.
        """
        ran: list[str] = []
        while True:
            try:
                lease = self._claim(queue)
            except StoreError as error:
                log.warning("No job could be claimed: %s", error.for_operator)
                return ran
            finally:
                on_change()
            # A task taken in vain may have been for another worker, and a job without a task may not be the only one.
            task_in_vain = queue is not None and lease is None
            job_without_task = queue is None and lease is not None
            if task_in_vain or job_without_task:
                with suppress(StoreError):
                    dispatch.offer_jobs(self._store)
            if lease is None:
                return ran
            ran.append(lease.job.id)
            self._run(lease)
            queue = None

    def renew(self) -> None:
        # Each has a transaction of its own, since one that locked several jobs could deadlock with a change of status.
        for lease in self._leases.copy():
            try:
                lease.renewed(lease.attempt.renew())
            except LeaseLost:
                lease.lost = True

    def stop(self, deadline: float) -> None:
        """Claim no more, and have the running jobs save their work and be handed back by then."""
        with self._changed:
            self.stop_deadline = deadline
            for lease in self._leases:
                lease.stop_deadline = deadline

    def wait_until_idle(self) -> None:
        # A claim that is under way adds one more attempt, which ends at once.
        with self._claiming, self._changed:
            self._changed.wait_for(lambda: not self._leases)

    def _busy(self, besides: Lease | None = None) -> set[str]:
        return {name for lease in self._leases.copy() if lease is not besides for name in lease.attempt.slots}

    def _vacancies(self) -> list[scheduling.Vacancy]:
        if self.stop_deadline < math.inf or self._health.fault:
            return []
        vacancies, busy, abilities = [], self._busy(), (self._store.keys.ids, list(self._health.holds))
        for kind in self._servers:
            mine = [slot.name for slot in self._me.slots if slot.kind == kind]
            if free := [name for name in mine if name not in busy]:
                vacancies.append(scheduling.Vacancy(self._me.id, self._me.name, kind, free, len(mine), *abilities))
        return vacancies

    def _claim(self, queue: str | None) -> Lease | None:
        with self._claiming:
            vacancies = [vacancy for vacancy in self._vacancies() if queue in (None, *QUEUES[vacancy.kind])]
            if (attempt := scheduling.claim(self._store, vacancies)) is None:
                return None
            lease = Lease(attempt)
            with self._changed:
                lease.stop_deadline = self.stop_deadline
                self._leases.add(lease)
            return lease

    def _run(self, lease: Lease) -> None:
        kind = Slot(lease.attempt.slots[0]).kind
        threads = threads_of_a_job(self._threads, kind, self._me.slots, self._busy(besides=lease))
        try:
            run_attempt(lease, self._servers[kind], self._health, threads, self._me.address)
        finally:
            with self._changed:
                self._leases.remove(lease)
                self._changed.notify_all()
