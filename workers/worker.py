"""A worker: its slots, the loops that claim jobs and renew their leases, and its orderly end."""

import logging
import math
import socket
import threading
import time
from importlib.metadata import version
from typing import Self

from store import attempts, fleet, reconciler, scheduling
from store.attempts import Attempt
from store.background import PeriodicTask
from store.errors import Misconfigured, StoreError
from store.handle import Store
from store.states import CPU, CUDA, LIGHT
from store.values import new_id
from workers.attempt import run_attempt
from workers.broker import Consumer
from workers.child import ForkServer
from workers.devices import find_slots, threads_of_a_job, threads_of_a_slot
from workers.disk import Disk
from workers.gpus import find_gpus, unmet_need
from workers.lease import Lease

# A job's watchdog ends it after this share of a lease without a renewal, before another worker can be given it.
_WATCHDOG_SHARE = 0.8
# Jobs have this share of `shutdown_seconds` to save their work. Handing them back takes the rest.
_SAVING_SHARE = 0.8
_LEAST_HANDING_BACK_SECONDS = 5

log = logging.getLogger(__name__)


class Worker:
    """Starts its fork servers when made, and takes jobs inside `with`. The caller runs the reconciler."""

    def __init__(self, store: Store) -> None:
        settings = store.settings
        self.id = new_id()
        self.name = settings.worker_name or socket.gethostname()
        self._store = store
        self._version = version("tuneyard")
        self._servers: dict[str, ForkServer] = {}
        try:
            if settings.cpu_slots != 0:  # Jobs are sure to run here, so PyTorch can load while the GPUs are probed.
                self._server_for(CPU)
            self.slots = self._find_slots()
        except BaseException:
            self._close_servers()
            raise
        # In the order of the slots, so that a host slot's job sees whether the GPUs have found work.
        self._kinds = {slot.kind: self._server_for(slot.kind) for slot in self.slots}
        self._threads = threads_of_a_slot(settings, sum(slot.kind in (CPU, CUDA) for slot in self.slots))
        self._lock = threading.Lock()
        self._running: dict[Lease, threading.Thread] = {}
        self._stop_deadline = math.inf
        self._consumer: Consumer | None = None
        self._claims = PeriodicTask("claims", self._claim, 1)
        self._renewals = PeriodicTask("leases", self._renew, min(1, settings.lease_seconds / 5))
        self._heartbeats = PeriodicTask("heartbeat", self._heartbeat, min(5, settings.lease_seconds / 4))

    @property
    def alive(self) -> bool:
        return self._stop_deadline == math.inf

    def __enter__(self) -> Self:
        store = self._store
        try:
            self._disk = Disk(store.settings, self.id)
            # After kill -9 and a restart, the jobs that were running go on at once rather than after a lease.
            self._disk.scratch.clear_abandoned(lambda id: reconciler.retire(store, id))
            self._heartbeat()
        except BaseException:
            self._close_servers()
            raise
        if store.settings.broker_url:
            self._consumer = Consumer(store.settings.broker_url, self.id, self._wake)
        store.wakeups.listeners.append(self._wake)
        self._heartbeats.wake()
        self._wake()
        slots = ", ".join(slot.name for slot in self.slots)
        log.info("Worker %s is taking jobs on %s.", self.name, slots, extra={"worker_id": self.id})
        return self

    def __exit__(self, *_: object) -> None:
        grace = self._store.settings.shutdown_seconds
        with self._lock:
            self._stop_deadline = time.monotonic() + _SAVING_SHARE * grace
            for lease in self._running:
                lease.stop_deadline = self._stop_deadline
        # In a thread, because a database that has frozen must not keep the process past its grace period.
        draining = threading.Thread(target=self._drain, name="drain", daemon=True)
        draining.start()
        try:
            draining.join(max(grace, _SAVING_SHARE * grace + _LEAST_HANDING_BACK_SECONDS))
        finally:
            self._store.wakeups.listeners.remove(self._wake)
            if self._consumer:
                self._consumer.stop()
            self._renewals.stop(0)
            self._heartbeats.stop(0)
            self._close_servers()
            self._disk.close()

    def _drain(self) -> None:
        self._heartbeats.wake()
        self._claims.stop(3600)  # A claim that is under way adds one more attempt, which ends at once.
        with self._lock:
            threads = list(self._running.values())
        for thread in threads:
            thread.join()
        self._heartbeats.stop(3600)
        try:
            reconciler.retire(self._store, self.id)
        except StoreError as error:
            log.warning("The worker could not sign off: %s", error.for_operator)

    def _find_slots(self) -> list[fleet.Slot]:
        settings, gpus = self._store.settings, find_gpus()
        if need := unmet_need(settings, gpus):
            raise Misconfigured(need)
        for fault in gpus.faults:
            log.warning("%s", fault)
        if not (slots := find_slots(settings, gpus.usable)):
            raise Misconfigured("This worker has no slots. Raise TUNEYARD_CPU_SLOTS or TUNEYARD_LIGHT_SLOTS.")
        return slots

    def _server_for(self, kind: str) -> ForkServer:
        # Checks have a server of their own, so that they needn't wait for PyTorch to be imported.
        module = "workers.process.light" if kind == LIGHT else "workers.process.job"
        if module not in self._servers:
            self._servers[module] = ForkServer(module, _WATCHDOG_SHARE * self._store.settings.lease_seconds)
        return self._servers[module]

    def _close_servers(self) -> None:
        for server in self._servers.values():
            server.close()

    def _wake(self) -> None:
        self._claims.wake()
        self._renewals.wake()  # A renewal's reply is how a cancel or a pause arrives.

    def _heartbeat(self) -> None:
        slots = [] if self._disk.full else self.slots
        fleet.heartbeat(self._store, self.id, self.name, self._version, slots, stopping=not self.alive)

    def _renew(self) -> None:
        with self._lock:
            leases = list(self._running)
        held = attempts.renew(self._store, self.id, [lease.key for lease in leases])
        for lease in leases:
            if lease.key in held:
                lease.renewed(held[lease.key])
            else:
                lease.lost = True

    def _claim(self) -> None:
        for kind in self._kinds:
            while self.alive and not self._disk.full and self._claim_one(kind):
                pass

    def _claim_one(self, kind: str) -> bool:
        mine = [slot.name for slot in self.slots if slot.kind == kind]
        with self._lock:
            busy = {name for lease in self._running for name in lease.job.slots}
        free = [name for name in mine if name not in busy]
        job = scheduling.claim(self._store, self.id, self.name, kind, free, len(mine)) if free else None
        if job is None:
            return False
        lease = Lease(Attempt(self._store, job))
        threads = threads_of_a_job(self._threads, kind, self.slots, busy)
        thread = threading.Thread(
            target=self._run_attempt, args=(lease, kind, threads), name=f"job {job.id}", daemon=True
        )
        with self._lock:
            lease.stop_deadline = self._stop_deadline
            thread.start()
            self._running[lease] = thread
        return True

    def _run_attempt(self, lease: Lease, kind: str, threads: int) -> None:
        try:
            run_attempt(lease, self._kinds[kind], self._disk, threads)
        finally:
            with self._lock:
                del self._running[lease]
            self._claims.wake()
