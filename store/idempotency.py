"""Idempotency keys: a repeated request gets what the first one made, for as long as that exists."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from store.errors import Invalid
from store.tables import idempotency_keys as keys
from store.values import check_text

_ONE = sa.select(keys).where(*(column == sa.bindparam(column.name) for column in keys.primary_key))


@dataclass(frozen=True)
class Idempotency:
    key: str
    request: Any
    """The request as JSON values. The order of an object's keys doesn't matter."""

    def __post_init__(self) -> None:
        check_text("Idempotency-Key", self.key)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.request, sort_keys=True).encode()).hexdigest()


def recall(db: sa.Connection, project_id: int, kind: str, request_key: Idempotency | None) -> str | None:
    """The id of what an earlier request with this key made."""
    if request_key is None:
        return None
    row = db.execute(_ONE, {"project_id": project_id, "kind": kind, "key": request_key.key}).first()
    if row and row.fingerprint != request_key.fingerprint:
        message = "This key was used for a different request. Send a new key with each new request."
        raise Invalid("Idempotency-Key", message, "idempotency_key_reused")
    return row.resource_id if row else None


def is_known(db: sa.Connection, project_id: int, kind: str, key: str | None) -> bool:
    return key is not None and db.scalar(_ONE, {"project_id": project_id, "kind": kind, "key": key}) is not None


def remember(db: sa.Connection, project_id: int, kind: str, request_key: Idempotency | None, resource_id: str) -> None:
    if request_key is not None:
        values = {"key": request_key.key, "fingerprint": request_key.fingerprint, "resource_id": resource_id}
        db.execute(keys.insert(), {"project_id": project_id, "kind": kind, **values})


def forget(db: sa.Connection, resource_id: str) -> None:
    db.execute(keys.delete().where(keys.c.resource_id == resource_id))
