"""The workers and the running jobs at one moment, as the scheduler needs them."""

from collections import Counter
from functools import cached_property

import sqlalchemy as sa

from store import fleet
from store.database import Row
from store.handle import Store
from store.states import LIGHT_ACTIONS
from store.tables import jobs

_RESERVED = sa.select(
    jobs.c.id, jobs.c.project_id, jobs.c.priority, jobs.c.seq, jobs.c.reserved_by, jobs.c.reserved_kind
).where(jobs.c.reserved_by > "")  # As a range, it uses the index.


def place_in_project(job: Row) -> tuple[int, int]:
    return -job.priority, job.seq


class Cluster:
    """Each part is read only if it is needed."""

    def __init__(self, store: Store, db: sa.Connection) -> None:
        self.limit = store.settings.max_running_jobs
        self.pools = store.settings.worker_pools
        self.db = db

    @cached_property
    def _running(self) -> list[Row]:
        return fleet.running(self.db)

    @cached_property
    def workers(self) -> list[fleet.Worker]:
        return [worker for worker in fleet.live(self.db, self._running) if not worker.stopping]

    @cached_property
    def reserved(self) -> list[Row]:
        """The jobs for which a worker is keeping slots free, best first."""
        return sorted(self.db.execute(_RESERVED), key=place_in_project)

    def reserved_besides(self, job: Row | None, worker_id: str, kind: str) -> list[str]:
        """The ids of the other jobs for which this worker is keeping slots of this kind free."""
        kept = (held.id for held in self.reserved if (held.reserved_by, held.reserved_kind) == (worker_id, kind))
        return [id for id in kept if job is None or id != job.id]

    @cached_property
    def running_jobs(self) -> Counter[int]:
        """For each project, those that count towards its limit."""
        return Counter(job.project_id for job in self._running if job.action not in LIGHT_ACTIONS and not job.rank)

    def slots_held(self, kind: str) -> Counter[int]:
        """For each project."""
        return Counter(job.project_id for job in self._running for name in job.slots if fleet.Slot(name).kind == kind)

    @cached_property
    def last_admitted(self) -> dict[int, Row | None]:
        """For each project at its limit of running jobs, the last reserved job that may still start, if any.

        A reserved job counts towards the limit. Otherwise the project's small jobs could keep it at its
        limit on other workers, and the large one would never start.
        """
        if self.limit is None:
            return {}
        taken = self.running_jobs.copy()
        last: dict[int, Row | None] = {project_id: None for project_id, count in taken.items() if count >= self.limit}
        for job in self.reserved:
            taken[job.project_id] += 1
            if taken[job.project_id] == self.limit:
                last[job.project_id] = job
        return last

    @cached_property
    def most_gpus(self) -> int:
        return fleet.most_gpus(self.db, self.pools)

    def most(self, kind: str) -> int:
        return max((worker.count(kind) for worker in self.workers), default=0)

    def gangs(self, job: Row, kind: str) -> list[list[fleet.Worker]]:
        """The groups of workers that could run the job together, once their slots are free."""
        networks: dict[object, list[fleet.Worker]] = {}
        for worker in self.workers:
            if worker.count(kind) >= job.devices and not worker.obstacle(job):
                networks.setdefault(worker.network, []).append(worker)
        return [group for group in networks.values() if len(group) >= job.nodes]
