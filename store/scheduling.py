"""Which job a free slot takes."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from store import fleet, lifecycle
from store.attempts import Attempt
from store.broker import Message, send_after_commit
from store.cluster import Cluster
from store.database import NOW, Row
from store.handle import Store
from store.states import AUTO, CPU, CUDA, DEVICES, LIGHT, QUEUES, Status
from store.tables import gang_members as members
from store.tables import jobs, projects

_FIRST_OF_A_PROJECT = (
    sa.select(jobs.c.seq)
    .where(
        jobs.c.project_id == projects.c.id,
        jobs.c.queue == sa.bindparam("queue"),
        jobs.c.devices.between(sa.bindparam("fewest"), sa.bindparam("total")),
        (jobs.c.devices <= sa.bindparam("free"))
        | (jobs.c.nodes > 1)
        | jobs.c.reserved_by.is_(None)
        | (jobs.c.reserved_by == sa.bindparam("worker")),
        jobs.c.key_id.is_(None) | jobs.c.key_id.in_(sa.bindparam("keys", expanding=True)),
    )
    .order_by(jobs.c.priority.desc(), jobs.c.seq)
    .limit(1)
    .correlate(projects)
)
_READY = sa.union_all(
    # The order keeps Postgres on the index: otherwise it may hope to meet a ready job early in a scan of the table.
    *(
        sa.select(sa.select(jobs.c.queue).where(jobs.c.queue == queue).order_by(jobs.c.queue).limit(1).subquery())
        for queue in (AUTO, *QUEUES)
    )
)
_INVITATIONS = sa.select(members).where(members.c.worker_id == sa.bindparam("worker"), ~members.c.joined)
_TAKE_TURN = (
    projects.update()
    .where(projects.c.id == sa.bindparam("project"))
    .values(last_turn=sa.select(sa.func.max(projects.alias().c.last_turn) + 1).scalar_subquery())
)


def _firsts(conditions: Sequence[sa.ColumnElement[bool]], full: Sequence[int]) -> sa.Select[Any]:
    """Each project is asked for its own first job, unless it is `full`. So a long queue is never read through."""
    seqs = sa.select(_FIRST_OF_A_PROJECT.where(*conditions).scalar_subquery()).select_from(projects).correlate(None)
    seqs = seqs.where(projects.c.id.not_in(full)) if full else seqs
    return sa.select(jobs, projects.c.last_turn).join_from(jobs, projects).where(jobs.c.seq.in_(seqs))


_FIRSTS = _firsts((), ())  # Building a statement takes longer than running it.


@dataclass(frozen=True)
class Vacancy:
    """A worker's free slots of one kind."""

    worker_id: str
    worker_name: str
    kind: str
    free: Sequence[str]
    total: int
    key_ids: Sequence[str] = ()
    holds: Collection[str] = ()
    """The ids of the jobs and datasets that the worker can't run just now."""


class Choice(NamedTuple):
    job: Row
    gang: list[fleet.Worker]
    """For a job on several nodes, the workers that have room for it, with the one that chooses first."""

    def can_start(self, vacancy: Vacancy) -> bool:
        return len(vacancy.free) >= self.job.devices and max(1, len(self.gang)) >= self.job.nodes


def claim(store: Store, vacancies: Sequence[Vacancy]) -> Attempt | None:
    """Take this worker's place in a gang that another has started, or else start the best ready job."""
    if not vacancies:
        return None
    with store.changing() as db:
        invitations = db.execute(_INVITATIONS, {"worker": vacancies[0].worker_id}).all()
        for invitation in invitations:
            # An attempt that has ended may still be leaving the slots.
            if any(set(invitation.slots) <= set(vacancy.free) for vacancy in vacancies):
                return _join(store, db, invitation)
        promised = {slot for invitation in invitations for slot in invitation.slots}
        ready = ready_queues(db)
        for vacancy in vacancies:
            left = replace(vacancy, free=[slot for slot in vacancy.free if slot not in promised])
            if ready.intersection(QUEUES[left.kind]) and (job := _start_best(store, Cluster(store, db), left, ready)):
                return Attempt(store, job)
    return None


def ready_queues(db: sa.Connection) -> set[str]:
    return set(db.scalars(_READY))


def choose(cluster: Cluster, vacancy: Vacancy, ready: Collection[str]) -> Choice | None:
    """The best job that these slots could ever run.

    Of one priority, the project that holds the fewest such slots goes first. For a device, the one served longest ago
    goes next.
    """
    turns = vacancy.kind in DEVICES
    conditions = [] if vacancy.kind == LIGHT else list(_within_limits(cluster))
    if vacancy.holds:
        conditions += [jobs.c.id.not_in(vacancy.holds), jobs.c.dataset_id.not_in(vacancy.holds)]
    while firsts := list(_first_of_each_project(cluster, vacancy, ready, conditions)):
        held = cluster.slots_held(vacancy.kind) if len(firsts) > 1 else {}
        job = min(firsts, key=lambda j: (-j.priority, held.get(j.project_id, 0), j.last_turn if turns else 0, j.seq))
        if job.nodes == 1:
            return Choice(job, [])
        for group in cluster.gangs(job, vacancy.kind):
            if me := [worker for worker in group if worker.id == vacancy.worker_id]:
                others = [w for w in group if w not in me and len(w.free(vacancy.kind)) >= job.devices]
                others = [w for w in others if not cluster.reserved_besides(job, w.id, vacancy.kind)]
                # One that has just died is still listed, but was seen longer ago than the rest.
                return Choice(job, me + sorted(others, key=lambda worker: worker.last_seen_at, reverse=True))
        # A gang that the cluster can't hold keeps no one waiting. Its like are passed over too, to save asking again.
        shape = jobs.c["nodes", "devices", "dataset_id"]
        conditions.append(sa.or_(*(column != getattr(job, column.name) for column in shape)))
    return None


def _first_of_each_project(
    cluster: Cluster, vacancy: Vacancy, ready: Collection[str], conditions: list[sa.ColumnElement[bool]]
) -> Iterator[Row]:
    full = [id for id, last in cluster.last_admitted.items() if last is None and vacancy.kind != LIGHT]
    query = _firsts(conditions, full) if conditions or full else _FIRSTS
    limits = {"worker": vacancy.worker_id, "free": len(vacancy.free), "total": vacancy.total, "keys": vacancy.key_ids}
    for queue in QUEUES[vacancy.kind]:
        if queue in ready:
            fewest = cluster.most_gpus + 1 if (vacancy.kind, queue) == (CPU, AUTO) else 1
            if fewest <= vacancy.total:
                yield from cluster.db.execute(query, {"queue": queue, "fewest": fewest, **limits}).all()


def _within_limits(cluster: Cluster) -> Iterator[sa.ColumnElement[bool]]:
    for project_id, last in cluster.last_admitted.items():
        if last is not None:
            ahead = (jobs.c.priority > last.priority) | ((jobs.c.priority == last.priority) & (jobs.c.seq <= last.seq))
            yield (jobs.c.project_id != project_id) | ahead


def _start_best(store: Store, cluster: Cluster, vacancy: Vacancy, ready: Collection[str]) -> Row | None:
    """If the best job needs more slots than are free, the worker takes nothing, so that small jobs can't starve it.

    Only one worker reserves its slots for a job of one node, and any other that has room may still take it. For a gang,
    all that could be part of it do, until enough of them have room.
    """
    db, me = cluster.db, (vacancy.worker_id, vacancy.kind)
    choice = choose(cluster, vacancy, ready)
    # This worker no longer waits for the job that it had reserved, so another may reserve it.
    if given_up := cluster.reserved_besides(choice.job if choice else None, *me):
        db.execute(jobs.update().where(jobs.c.id.in_(given_up)).values(reserved_by=None))
    if choice is None:
        return None
    if choice.can_start(vacancy):
        return _start(store, db, choice, vacancy)
    if choice.job.reserved_by is None:
        db.execute(jobs.update().where(jobs.c.id == choice.job.id).values(reserved_by=me[0], reserved_kind=me[1]))
    return None


def _start(store: Store, db: sa.Connection, choice: Choice, vacancy: Vacancy) -> Row:
    job, lease_until = choice.job, NOW + store.settings.lease_seconds
    slots = list(vacancy.free[: job.devices])
    places = [f"{vacancy.worker_name} ({', '.join(slots)})"]
    for rank, worker in enumerate(choice.gang[1 : job.nodes], start=1):
        theirs = worker.free(vacancy.kind)[: job.devices]
        place = {"job_id": job.id, "attempt": job.attempt + 1, "rank": rank, "worker_id": worker.id, "slots": theirs}
        db.execute(members.insert().values(**place, joined=False, lease_until=lease_until))
        send_after_commit(db, Message(worker.id))
        places.append(f"{worker.name} ({', '.join(theirs)})")
    if vacancy.kind in DEVICES:
        db.execute(_TAKE_TURN, {"project": job.project_id})
    return lifecycle.move(
        store,
        db,
        job,
        Status.RUNNING,
        f"Attempt {job.attempt + 1} started on {' and '.join(places)}.",
        attempt=job.attempt + 1,
        worker_id=vacancy.worker_id,
        slots=slots,
        rendezvous={"host": choice.gang[0].address, "secret": secrets.token_hex()} if choice.gang else None,
        # Once started on a GPU, the job stays on GPUs, also while its worker restarts.
        device=CUDA if vacancy.kind == CUDA else job.device,
        claimed_at=NOW,
        lease_until=lease_until,
        started_at=sa.func.coalesce(jobs.c.started_at, NOW),
    )


def _join(store: Store, db: sa.Connection, invitation: Row) -> Attempt:
    place = (members.c.job_id == invitation.job_id, members.c.rank == invitation.rank)
    db.execute(members.update().where(*place).values(joined=True, lease_until=NOW + store.settings.lease_seconds))
    return Attempt(store, db.execute(sa.select(jobs).where(jobs.c.id == invitation.job_id)).one(), invitation)
