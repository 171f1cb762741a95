"""A worker's writes to the job that it runs. Each is refused with `LeaseLost` once the attempt is no longer current."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

import sqlalchemy as sa
from more_itertools import chunked

from store import aliases, blobs, lifecycle
from store.blobs import Blob, Role
from store.database import NOW, Row, upsert
from store.errors import LeaseLost
from store.events import add_event
from store.handle import Store
from store.jobs import NewJob
from store.states import AWAITING_TRIALS, MODEL_HOLDERS, Request, Status
from store.tables import blob_refs as refs
from store.tables import gang_members as members
from store.tables import job_logs, job_points, jobs, workers
from store.values import Json, finite, storable

HAND_BACK = "hand_back"
"""Another worker of the gang is stopping, so the job is to save its work and be queued again."""

_STOPPING_MEMBERS = (
    sa.select(members.c.rank)
    .join(workers, workers.c.id == members.c.worker_id)
    .where(members.c.job_id == sa.bindparam("job"), workers.c.stopping)
)


@dataclass
class Report:
    """What a job has reported since the last write."""

    progress: Json | None = None
    resolved_spec: Json | None = None
    points: dict[tuple[str, int], tuple[int, float | None]] = field(default_factory=dict)
    """The epoch and the value, by curve and step."""
    events: list[tuple[str, str, str]] = field(default_factory=list)
    """Each one's code, message and severity."""
    log: str = ""


class Attempt:
    def __init__(self, store: Store, job: Row, member: Row | None = None) -> None:
        """`member` is this worker's place in the job's gang, unless it is the first."""
        self.store = store
        self.job = job
        """The job's row as it was claimed."""
        self.rank: int = member.rank if member else 0
        self.slots: list[str] = (member or job).slots

    def renew(self) -> str | None:
        """Extend this worker's lease. Returns the job's pending `Request`, or HAND_BACK."""
        id, lease_until = self.job.id, NOW + self.store.settings.lease_seconds
        mine = (jobs.c.id == id, jobs.c.attempt == self.job.attempt, jobs.c.status == Status.RUNNING)
        with self.store.db.write() as db:
            if self.rank:
                place = (members.c.job_id == id, members.c.attempt == self.job.attempt, members.c.rank == self.rank)
                db.execute(members.update().where(*place).values(lease_until=lease_until))
                row = db.execute(sa.select(jobs.c.requested).where(*mine)).first()
            else:
                renewal = jobs.update().where(*mine).values(lease_until=lease_until)
                row = db.execute(renewal.returning(jobs.c.requested)).first()
            if row is None:
                raise LeaseLost
            leaving = self.job.nodes > 1 and db.execute(_STOPPING_MEMBERS, {"job": id}).first()
        return row.requested or (HAND_BACK if leaving else None)

    def open_rendezvous(self, port: int) -> None:
        """Tell the gang's other workers where the first one listens."""
        with self._writing() as db:
            meeting = self.job.rendezvous | {"port": port}
            db.execute(jobs.update().where(jobs.c.id == self.job.id).values(rendezvous=meeting))

    def report(self, report: Report) -> None:
        id = self.job.id
        if self.rank:  # A gang's first worker speaks for it. The others add only what they print.
            if not report.log:  # Locking the job's row for nothing would hold up the first worker's renewals.
                return
            report = Report(log=report.log)
        with self._writing() as db:
            values = {"progress": report.progress, "resolved_spec": report.resolved_spec}
            if changes := {name: value for name, value in values.items() if value is not None}:
                db.execute(jobs.update().where(jobs.c.id == id).values(**changes))
            points = [
                {"job_id": id, "name": storable(name), "step": step, "epoch": epoch, "value": finite(value)}
                for (name, step), (epoch, value) in report.points.items()
            ]
            upsert(db, job_points, points)
            for event in report.events:
                add_event(db, id, *event)
            if report.log:
                db.execute(job_logs.insert(), {"job_id": id, "text": storable(report.log)})

    def link(self, role: Role, hashes: Mapping[str, str]) -> set[str]:
        """Refer to the files, given by name and hash, that the project already has. Returns the names of the rest."""
        with self._writing() as db:
            missing = self._names_to_write(db, role, hashes)
            known = blobs.find(db, self.job.project_id, [hashes[name] for name in missing], self.store.keys.current)
            linked = {name: known[hashes[name]] for name in missing if hashes[name] in known}
            blobs.refer(db, self.job.id, role, linked)
        return missing - linked.keys()

    def share(self, role: Role, others: Mapping[str, Blob]) -> None:
        """Refer to the blobs of another dataset or job, which must be one that can't be deleted while this job runs."""
        with self._writing() as db:
            missing = self._names_to_write(db, role, {name: blob.sha256 for name, blob in others.items()})
            blobs.refer(db, self.job.id, role, {name: others[name].id for name in missing})

    def keep(self, role: Role, written: Mapping[str, Blob]) -> None:
        with self._writing() as db:
            missing = self._names_to_write(db, role, {name: blob.sha256 for name, blob in written.items()})
            blobs.keep(db, self.job.id, role, {name: written[name] for name in missing})

    def commit_checkpoint(self) -> None:
        """Make the staged files part of the checkpoint, all at once."""
        with self._writing() as db:
            self._promote(db, Role.CHECKPOINT)

    def succeed(self, metrics: dict[str, float | None]) -> None:
        """Publish the staged files as the artifacts, in the transaction that ends the job."""
        with self._ending() as (db, job):
            if job.requested == Request.CANCEL:
                lifecycle.move(self.store, db, job, Status.CANCELLED, "Cancelled.")
                return
            self._promote(db, Role.ARTIFACT)
            progress = {**(job.progress or {}), "fraction": 1.0, "eta_seconds": 0.0}
            if job.alias:
                target = job.id if job.action in MODEL_HOLDERS else job.parent_id
                if rival := aliases.moved_since_baseline(db, job, target):
                    fault = f"{aliases.MARK}{job.alias} has moved to job {rival} since this chain took its baseline."
                    message = f"{fault} Evaluate the model against it, with the same gates and alias."
                    lifecycle.fail(self.store, db, job, "alias_changed", message, metrics=metrics)
                    return
                aliases.point(db, job.project_id, job.alias, target, moved_by=job.id)
                add_event(db, job.id, "alias_moved", f"{aliases.MARK}{job.alias} now points at job {target}.")
            lifecycle.move(self.store, db, job, Status.SUCCEEDED, "Succeeded.", metrics=metrics, progress=progress)

    def await_trials(self, new: Sequence[NewJob], ended: int, fraction: float, message: str) -> None:
        """End a sweep's step: queue its new trials, and free the slot until more than `ended` trials have ended."""
        with self._ending() as (db, job):
            for trial in () if job.requested else new:
                lifecycle.create(self.store, db, {"project_id": job.project_id, "chain": [], **asdict(trial)})
            # After a pause, the trials that weren't queued are proposed again.
            progress = {"fraction": fraction, "stage": None if job.requested else AWAITING_TRIALS, "step": ended}
            lifecycle.interrupt(self.store, db, job, "awaiting_trials", message, crashed=False, progress=progress)

    def finish_check(self, findings: list[Json], **facts: object) -> None:
        """End a dataset's check. `facts` are columns of the dataset; an `error` among them makes it invalid."""
        with self._ending() as (db, job):
            self._promote(db, Role.INDEX)
            lifecycle.close_dataset(self.store, db, job.dataset_id, findings, **facts)
            lifecycle.move(self.store, db, job, Status.SUCCEEDED, "Checked.")

    def fail(self, code: str, message: str, metrics: dict[str, float | None] | None = None) -> None:
        """With `metrics`, the work was done but missed a gate or a budget, and the staged files are published too."""
        with self._ending() as (db, job):
            if job.requested == Request.CANCEL:
                lifecycle.move(self.store, db, job, Status.CANCELLED, "Cancelled.")
                return
            if metrics is not None:
                self._promote(db, Role.ARTIFACT)
            lifecycle.fail(self.store, db, job, code, message, metrics=metrics)

    def hand_back(self, code: str, message: str, crashed: bool = False, out_of_memory: bool = False) -> None:
        """Leave the job for another attempt, unless it is to be paused or cancelled, or has crashed too often."""
        with self._ending() as (db, job):
            kills = job.memory_kills + out_of_memory
            lifecycle.interrupt(self.store, db, job, code, message, crashed, memory_kills=kills)

    @contextmanager
    def _writing(self) -> Iterator[sa.Connection]:
        with self.store.db.write() as db:
            self._lock(db)
            yield db

    @contextmanager
    def _ending(self) -> Iterator[tuple[sa.Connection, Row]]:
        with self.store.changing() as db:
            yield db, self._lock(db)

    def _lock(self, db: sa.Connection) -> Row:
        mine = (jobs.c.id == self.job.id, jobs.c.attempt == self.job.attempt, jobs.c.status == Status.RUNNING)
        job = db.execute(sa.select(jobs).where(*mine).with_for_update(key_share=True)).first()
        if job is None:
            raise LeaseLost
        return job

    def _names_to_write(self, db: sa.Connection, role: Role, hashes: Mapping[str, str]) -> set[str]:
        """The names that don't yet refer to their content. References to other content under them are dropped."""
        # An earlier attempt, or a commit whose reply was lost, may have made some of the references.
        made = blobs.owned(db, self.job.id, role, list(hashes))
        if changed := [name for name, blob in made.items() if blob.sha256 != hashes[name]]:
            blobs.release(self.store, db, self.job.id, [role], changed)
        return (hashes.keys() - made.keys()).union(changed)

    def _promote(self, db: sa.Connection, role: Role) -> None:
        staged = (refs.c.owner_id == self.job.id, refs.c.role == Role.STAGED)
        if role is Role.CHECKPOINT:
            for names in chunked(db.scalars(sa.select(refs.c.name).where(*staged)).all(), 1000):
                blobs.release(self.store, db, self.job.id, [role], names)
        db.execute(refs.update().where(*staged).values(role=role))
