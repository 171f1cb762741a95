"""Transactions, outages, and how other processes hear of a change."""

import asyncio
import time

import pytest
import sqlalchemy as sa

from store import blobs, jobs, projects, schema, tables
from store.blobs import Role
from store.broker import Message, send_after_commit
from store.errors import Misconfigured, StorageFull, Unavailable
from store.handle import Store
from store.settings import Settings
from tests.support.records import claim, files_of, rows, submit_chain, upload_dataset

on_postgres = pytest.mark.parametrize("settings", ["postgres"], indirect=True)
on_sqlite = pytest.mark.parametrize("settings", ["sqlite"], indirect=True)


def test_a_transaction_that_raises_leaves_nothing_and_sends_nothing(store, monkeypatch):
    sent = []
    monkeypatch.setattr(
        store.broker, "send", lambda messages: sent.append((messages, len(rows(store, tables.projects))))
    )
    add = tables.projects.insert().values(name="team", created_at=0)
    with pytest.raises(ZeroDivisionError), store.changing() as db:
        db.execute(add)
        send_after_commit(db, Message("cuda"))
        raise ZeroDivisionError
    with store.changing() as db:
        db.execute(add)
        send_after_commit(db, Message("cpu"))
    assert sent == [([Message("cpu")], 1)]


@on_postgres
def test_an_outage_is_reported_as_such_and_outlived(store, project, postgres):
    id = upload_dataset(store, project, b"zip").id
    with store.db.read() as db:
        [blob] = blobs.owned(db, id, Role.UPLOAD).values()
    postgres.stop()
    try:
        for action in (lambda: list(blobs.read(store, blob)), lambda: projects.ensure(store)):
            with pytest.raises(Unavailable):
                action()
    finally:
        postgres.start()
    assert files_of(store, id, Role.UPLOAD) == {"archive": b"zip"}


@on_postgres
def test_connections_that_broke_while_idle_are_replaced_unnoticed(store, project, postgres):
    postgres.execute(
        "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
        f"WHERE datname = '{store.db.engine.url.database}'"
    )
    time.sleep(0.3)
    assert projects.ensure(store).id == project


@on_postgres
def test_a_process_that_freezes_in_a_transaction_does_not_block_the_cluster(open_store):
    frozen, healthy = open_store(lease_seconds=1), open_store()
    with pytest.raises(Unavailable), frozen.changing() as db:
        db.execute(tables.projects.insert().values(name="frozen", created_at=0))
        projects.ensure(healthy, "healthy")
    assert [row.name for row in rows(frozen, tables.projects)] == ["healthy"]


@on_sqlite
def test_a_full_database_is_named_as_such_and_still_read(open_store, project, dataset):
    store = open_store()
    sa.event.listen(store.db.engine, "connect", lambda db, _: db.execute("PRAGMA max_page_count = 200"))
    with pytest.raises(StorageFull, match="add space"):
        upload_dataset(store, project, bytes(2**20))
    assert [row.id for row in rows(store, tables.datasets)] == [dataset]


def test_a_home_may_have_any_name_but_must_be_a_folder(tmp_path):
    store = Store(Settings(home=tmp_path / "what? 100%20 é"))
    schema.migrate(store)
    store.close()
    database = tmp_path / "what? 100%20 é" / "tuneyard.db"
    assert database.stat().st_size > 0
    with pytest.raises(Misconfigured, match="Set TUNEYARD_HOME"):
        Store(Settings(home=database / "home"))


def test_a_waiting_request_hears_of_a_step_that_another_process_ends(open_store, store, project, dataset):
    head, _ = submit_chain(store, project, dataset, "train", "export")
    claim(store).succeed({})
    export = claim(open_store())
    revision = jobs.get(store, project, head).revision

    async def wait():
        assert not await store.watcher.changed(head, revision, 0.1)
        waiting = asyncio.create_task(store.watcher.changed(head, revision, 120))
        await asyncio.to_thread(export.succeed, {})
        assert await waiting
        assert await store.watcher.changed("deleted", 0, 120)

    asyncio.run(wait())
