"""The object that every function of the store takes first."""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from store.backends import Backends
from store.broker import Broker, open_outbox
from store.database import Database
from store.encryption import Keyring
from store.settings import Settings
from store.watch import Watcher


class Store:
    """A process's connections to the database, the blobs and the broker, made on first use. Threads share it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.db = Database(settings)
        self.backends = Backends(settings, self.db)
        self.keys = Keyring(settings.encryption_keys)
        self.broker = Broker(settings.broker_url)
        self.watcher = Watcher(self.db)

    @contextmanager
    def changing(self) -> Iterator[sa.Connection]:
        """A transaction that changes statuses. Workers and waiting requests hear of it only once it is committed."""
        with self.db.exclusive() as db:
            messages = open_outbox(db)
            yield db
        self.broker.send(messages)
        self.watcher.poll_now()

    def close(self) -> None:
        self.watcher.close()
        self.broker.close()
        self.db.engine.dispose()
