"""Connections and transactions, with the differences between Postgres and SQLite kept in one place."""

import re
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement
from tenacity import retry, retry_if_exception, stop_after_delay, wait_fixed

from store.errors import Misconfigured, StorageFull, Unavailable
from store.settings import Settings
from store.values import to_json

Row = sa.Row[Any]

_APPLICATION = "tuneyard"
_END_FROZEN_SESSIONS = sa.text(
    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :application
    AND state = 'active' AND wait_event = 'ClientRead' AND query_start < now() - make_interval(secs => :seconds)"""
)
_STATE_LOCK = int.from_bytes(b"tuneyard", "big")
_SQLITE_WAIT_SECONDS = 60


class _Now(FunctionElement[float]):
    type = sa.Double()
    inherit_cache = True


@compiles(_Now, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', statement_timestamp())"


@compiles(_Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


NOW = _Now()
"""The database's clock. Leases never depend on two machines agreeing about the time."""


def upserting(db: sa.Connection, table: sa.Table, columns: Iterable[str]) -> sa.Insert:
    """An insert that, where a row has the same primary key, changes these columns of that row."""
    insert: Any = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)
    keys = table.primary_key.columns.keys()
    changes = {name: insert.excluded[name] for name in columns if name not in keys}
    return insert.on_conflict_do_update(index_elements=keys, set_=changes)


def upsert(db: sa.Connection, table: sa.Table, rows: list[dict[str, Any]]) -> None:
    """Insert rows, replacing any that have the same primary key."""
    if rows:
        db.execute(upserting(db, table, rows[0]), rows)


class Database:
    def __init__(self, settings: Settings) -> None:
        url = _url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.name = url.render_as_string(hide_password=True).partition("?")[0]
        self.folder = Path(url.database or "").parent if self.is_sqlite else None
        self._idle_seconds = max(5.0, settings.lease_seconds / 2)
        # SQLite waits for its own lock by polling, with growing pauses. A thread that waits for this one wakes at once.
        self._write_lock = threading.Lock() if self.is_sqlite else nullcontext()
        options: dict[str, Any]
        if self.folder:
            _make_folder(self.folder)
            options = {"timeout": _SQLITE_WAIT_SECONDS, "check_same_thread": False}
        else:
            # Without these, a host that vanishes holds a thread for the quarter of an hour that TCP takes to give up.
            defaults = {
                "connect_timeout": 5,
                "keepalives_idle": 10,
                "keepalives_interval": 5,
                "tcp_user_timeout": 30_000,
            }
            options = {name: value for name, value in defaults.items() if name not in url.query}
            options["application_name"] = _APPLICATION
        # Reads then cost one round trip, and `write` begins its transactions itself.
        self.engine = sa.create_engine(
            url,
            isolation_level="AUTOCOMMIT",
            pool_size=settings.database_connections,
            max_overflow=0,
            pool_use_lifo=True,  # The connection used last has its statements prepared.
            pool_pre_ping=not self.is_sqlite,
            connect_args=options,
            hide_parameters=True,
            json_serializer=to_json,
        )
        if self.is_sqlite:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        """A connection in autocommit mode."""
        try:
            with self.engine.connect() as db:
                yield db
        except sa.exc.TimeoutError as error:
            raise Unavailable("Every database connection is busy. Try again.") from error
        except sa.exc.DBAPIError as error:
            cause = error.orig
            if getattr(cause, "sqlstate", "") == "53100" or getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL":
                raise StorageFull("The database's disk is full. Delete datasets or jobs, or add space.") from error
            if isinstance(error, sa.exc.OperationalError) or error.connection_invalidated:
                raise Unavailable("The database can't be reached. Try again shortly.") from error
            raise

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """A transaction."""
        with self._write_lock, self.read() as db:
            if self.is_sqlite:
                # A transaction that begins by reading would fail, not wait, on meeting another writer.
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                # The server ends the transaction of a process that freezes, which would otherwise keep its locks.
                limit = int(self._idle_seconds * 1000)
                db.exec_driver_sql(f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {limit}")
            yield db
            db.commit()

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A transaction that no other `exclusive` one overlaps, in any process.

        Every change of status runs in one. They take milliseconds, and running them in turn is what lets limits,
        dependencies and deletions be checked with plain reads.
        """
        with self.write() as db:
            if not self.is_sqlite:
                db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_STATE_LOCK})")
            yield db

    def end_frozen_sessions(self) -> None:
        """Free the locks of our processes that froze halfway through sending a batch of statements.

        Postgres counts such a session as active, so none of its timeouts applies.
        """
        if not self.is_sqlite:
            with self.read() as db:
                db.execute(_END_FROZEN_SESSIONS, {"application": _APPLICATION, "seconds": self._idle_seconds})


def _url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        # Built from parts, because a folder's name may hold a ? or a %.
        return sa.URL.create("sqlite", database=str(settings.home / "tuneyard.db"))
    try:
        return sa.make_url(re.sub(r"^postgres(ql)?(\+psycopg)?://", "postgresql+psycopg://", settings.database_url))
    except (ValueError, sa.exc.ArgumentError):
        message = "TUNEYARD_DATABASE_URL can't be read. Percent-encode any @, /, : or % in its password."
        raise Misconfigured(message) from None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError as error:
        raise Misconfigured(
            f"{folder} can't be made: {error.strerror}. Set TUNEYARD_HOME to a writable folder."
        ) from None


def _is_busy(error: BaseException) -> bool:
    return isinstance(error, sqlite3.OperationalError) and error.sqlite_errorname.startswith("SQLITE_BUSY")


# When two processes set up a new file together, SQLite refuses one at once instead of making it wait.
@retry(
    retry=retry_if_exception(_is_busy), wait=wait_fixed(0.02), stop=stop_after_delay(_SQLITE_WAIT_SECONDS), reraise=True
)
def _prepare_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # auto_vacuum takes effect only in a new file, and asking for it in an old one would wait for the write lock.
    if connection.execute("PRAGMA page_count").fetchone()[0] == 0:
        connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
    for pragma in ("journal_mode = WAL", "foreign_keys = ON", "secure_delete = OFF", f"journal_size_limit = {2**26}"):
        connection.execute(f"PRAGMA {pragma}")
