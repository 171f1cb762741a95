"""Keyset pagination, newest first, which skips and repeats nothing while rows are added and deleted."""

import re
from typing import Any, Generic

import sqlalchemy as sa

from store.database import Row
from store.errors import Invalid
from store.records import Record
from store.values import T, storable


class Page(Record, Generic[T]):
    items: list[T]
    next_cursor: str | None = None
    """Null on the last page."""


def page_of_rows(
    db: sa.Connection, query: sa.Select[Any], project_id: int, limit: int, cursor: str | None, **filters: str | None
) -> tuple[list[Row], str | None]:
    """The rows whose columns equal each filter that is not None, and the next page's cursor."""
    columns = query.selected_columns
    # Given a plain equality, Postgres may walk the primary key past every other project's rows. A list of two hides
    # that the project is constant, so that only an index which starts with it gives the order.
    query = query.where(columns.project_id.in_([project_id] * (1 if db.dialect.name == "sqlite" else 2)))
    query = query.where(*(columns[name] == storable(value) for name, value in filters.items() if value is not None))
    if cursor:
        if not re.fullmatch("[0-9]{1,18}", cursor):
            raise Invalid("cursor", "Pass the next_cursor of the previous page, unchanged.")
        query = query.where(columns.seq < int(cursor))
    rows = db.execute(query.order_by(columns.project_id.desc(), columns.seq.desc()).limit(limit + 1)).all()
    return list(rows[:limit]), str(rows[limit - 1].seq) if len(rows) > limit else None
