"""A sweep's trials. The rows and curves of those jobs are all the state that it has."""

from collections import defaultdict
from collections.abc import Collection

import sqlalchemy as sa

from store.database import Row
from store.tables import job_events, job_points, jobs

Curves = dict[str, dict[int, float | None]]
"""By name, the values by step."""


def of(project_id: int, sweep_id: str) -> sa.ColumnElement[bool]:
    return (jobs.c.project_id == project_id) & (jobs.c.parent_id == sweep_id) & jobs.c.trial.is_not(None)


def trials(db: sa.Connection, project_id: int, sweep_id: str) -> list[Row]:
    return list(db.execute(sa.select(jobs).where(of(project_id, sweep_id)).order_by(jobs.c.trial)))


def curves(db: sa.Connection, project_id: int, sweep_id: str, names: Collection[str]) -> dict[str, Curves]:
    """By the trial's id."""
    found: dict[str, Curves] = defaultdict(lambda: defaultdict(dict))
    query = sa.select(job_points).join(jobs).where(of(project_id, sweep_id), job_points.c.name.in_(names))
    for point in db.execute(query):
        found[point.job_id][point.name][point.step] = point.value
    return found


def with_event(db: sa.Connection, project_id: int, sweep_id: str, code: str) -> set[str]:
    query = sa.select(job_events.c.job_id).join(jobs).where(of(project_id, sweep_id), job_events.c.code == code)
    return set(db.scalars(query))
