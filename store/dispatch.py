"""Bringing the broker's queues back in line with the database, after messages were lost, repeated or taken in vain."""

from collections import Counter
from collections.abc import Iterator

import sqlalchemy as sa

from store import fleet, scheduling
from store.broker import Message
from store.cluster import Cluster
from store.handle import Store
from store.states import LIGHT, QUEUES
from store.tables import gang_members, jobs

_MOST_AT_ONCE = 500
_INVITED = sa.select(gang_members.c.worker_id).where(~gang_members.c.joined)
_SHAPE = jobs.c["queue", "devices", "project_id"]
_READY = sa.select(*_SHAPE, sa.func.count().label("jobs")).where(jobs.c.queue > "").group_by(*_SHAPE)


def offer_jobs(store: Store) -> None:
    """Send a task to each worker that could start a waiting job now, or that keeps slots for one in vain."""
    with store.db.read() as db:
        able = {*db.scalars(_INVITED), *_due_to_claim(Cluster(store, db))}
    store.broker.send(map(Message, able))


def level_queues(store: Store) -> None:
    """Make each queue as long as the number of jobs that wait for its slots.

    A queue that has a free slot is left alone. That slot would take every task, for jobs that it can't run.
    """
    # Read first: a job is ready before its task is sent, so a task that is just under way is never taken for a surplus.
    lengths = store.broker.lengths(QUEUES)
    with store.db.read() as db:
        cluster = Cluster(store, db)
        waiting = _waiting(cluster)
        excess = {kind: length - waiting[kind] for kind, length in lengths.items() if length != waiting[kind]}
        if not excess:
            return
        listening = {queue for vacancy in _vacancies(cluster) for queue in QUEUES[vacancy.kind]}
    for kind in excess.keys() - listening:
        if excess[kind] > 0:
            store.broker.discard(kind, min(excess[kind], _MOST_AT_ONCE))
        else:
            store.broker.send([Message(kind)] * min(-excess[kind], _MOST_AT_ONCE))


def _vacancies(cluster: Cluster) -> Iterator[scheduling.Vacancy]:
    for worker in cluster.workers:
        for kind in QUEUES:
            if not worker.fault and (free := worker.free(kind)):
                abilities = worker.count(kind), worker.key_ids, list(worker.holds)
                yield scheduling.Vacancy(worker.id, worker.name, kind, free, *abilities)


def _due_to_claim(cluster: Cluster) -> Iterator[str]:
    if ready := scheduling.ready_queues(cluster.db):
        for vacancy in _vacancies(cluster):
            choice = scheduling.choose(cluster, vacancy, ready)
            # Only a claim ends a reservation, which until then keeps other jobs from starting.
            outdated = cluster.reserved_besides(choice.job if choice else None, vacancy.worker_id, vacancy.kind)
            if outdated or (choice and choice.can_start(vacancy)):
                yield vacancy.worker_id


def _waiting(cluster: Cluster) -> Counter[str]:
    """The ready jobs for each kind of slot, without those that their project's limit holds back."""
    waiting, admitted = Counter[str](), Counter[int]()
    for ready in cluster.db.execute(_READY).all():
        count, project_id = ready.jobs, ready.project_id
        if cluster.limit and ready.queue != LIGHT:
            count = max(0, min(count, cluster.limit - cluster.running_jobs[project_id] - admitted[project_id]))
            admitted[project_id] += count
        waiting[fleet.kind_for(ready.queue, ready.devices, cluster.most_gpus)] += count
    return waiting
