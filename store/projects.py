"""Projects and their API keys. Only a key's hash is stored."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime

import sqlalchemy as sa

from store.database import NOW
from store.errors import Invalid, NotFound
from store.handle import Store
from store.records import Record
from store.tables import api_keys, projects
from store.values import check_text, new_id, storable

DEFAULT = "default"

_KEYS = sa.select(api_keys, projects.c.name.label("project")).join(projects)
_KEY_OWNER = (
    sa.select(projects.c.id, projects.c.name)
    .join(api_keys)
    .where(api_keys.c.sha256 == sa.bindparam("sha256"), api_keys.c.revoked_at.is_(None))
)
_ANY_KEY = sa.select(api_keys.c.id).limit(1)


@dataclass(frozen=True)
class Project:
    id: int
    name: str


class Key(Record):
    id: str
    project: str
    name: str | None
    prefix: str
    """The key's first characters, by which its holder can recognise it."""
    created_at: datetime
    revoked_at: datetime | None


def ensure(store: Store, name: str = DEFAULT) -> Project:
    """The project of this name, made if there is none."""
    check_text("project", name)
    if not name or name != name.strip() or not name.isprintable():
        raise Invalid("project", "Give a name of printable characters, with no space at either end.")
    with store.db.exclusive() as db:
        id = db.scalar(sa.select(projects.c.id).where(projects.c.name == name))
        if id is None:
            id = db.execute(projects.insert().values(name=name, created_at=NOW).returning(projects.c.id)).scalar_one()
    return Project(id, name)


def create_key(store: Store, project: str, name: str | None = None) -> tuple[str, Key]:
    """A new key's secret, which can't be read back later, and its record."""
    check_text("name", name)
    owner = ensure(store, project)
    id, secret = new_id(), f"ty_{secrets.token_hex(24)}"
    with store.db.write() as db:
        values = {"id": id, "project_id": owner.id, "name": name, "prefix": secret[:11], "sha256": _hash(secret)}
        db.execute(api_keys.insert().values(**values, created_at=NOW))
        return secret, Key.from_row(db.execute(_KEYS.where(api_keys.c.id == id)).one())


def list_keys(store: Store, project: str | None = None) -> list[Key]:
    query = _KEYS if project is None else _KEYS.where(projects.c.name == storable(project))
    with store.db.read() as db:
        return [Key.from_row(row) for row in db.execute(query.order_by(api_keys.c.created_at))]


def revoke_key(store: Store, key: str) -> Key:
    """Revoke a key that is named by its id, its prefix or itself."""
    key = storable(key)
    named = (api_keys.c.id == key) | (api_keys.c.prefix == key) | (api_keys.c.sha256 == _hash(key))
    with store.db.write() as db:
        ids = db.scalars(sa.select(api_keys.c.id).where(named)).all()
        if len(ids) != 1:
            raise NotFound("That names no single key. Give an id from `tuneyard keys list`.")
        db.execute(api_keys.update().where(named, api_keys.c.revoked_at.is_(None)).values(revoked_at=NOW))
        return Key.from_row(db.execute(_KEYS.where(named)).one())


def authenticate(store: Store, secret: str) -> Project | None:
    with store.db.read() as db:
        row = db.execute(_KEY_OWNER, {"sha256": _hash(secret)}).first()
    return row and Project(row.id, row.name)


def has_had_a_key(store: Store) -> bool:
    """Revoked keys are kept, so once this is true it stays true."""
    with store.db.read() as db:
        return db.scalar(_ANY_KEY) is not None


def _hash(secret: str) -> str:
    # A key holds 192 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
