"""The Celery messages that bring jobs to workers.

A job that becomes ready puts one `run_next` task on the queue for its kind of slot. The task names no job: the worker
that gets it claims the best one in the database. So a repeated message does no harm, and `store.dispatch` replaces a
lost one.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import sqlalchemy as sa

from store.background import PeriodicTask
from store.errors import Unavailable
from store.values import new_id

if TYPE_CHECKING:
    from celery import Celery

TASK = "tuneyard.run_next"
RENEW, LISTEN = "renew", "listen"
"""The signals to a worker: to renew its leases now, and to look which queues it has free slots for."""

_OUTBOX = "outbox"
_CONNECTIONS = 3


class Message(NamedTuple):
    to: str
    """A kind of slot, or one worker's id."""
    signal: str | None = None
    """Without one, the message is the task."""


def send_after_commit(db: sa.Connection, message: Message) -> None:
    """Inside `Store.changing`. Sent any sooner, it could reach a worker that doesn't see the change yet."""
    db.info[_OUTBOX].append(message)


def open_outbox(db: sa.Connection) -> list[Message]:
    db.info[_OUTBOX] = []
    return db.info[_OUTBOX]


class Broker:
    """Redis or, in an embedded service, Celery's broker in this process's memory."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self.has_workers = url is not None
        """False for a broker in memory until a worker of this process listens. Messages would only pile up there."""
        # All brokers in one process's memory share their queues.
        self._prefix = "tuneyard" if url else f"tuneyard.{new_id()}"
        self._unsent: deque[Message] = deque()
        # Sending has its own thread, so that a frozen broker holds up no request.
        self._sender = PeriodicTask("broker", self._send_unsent)

    def queue(self, to: str) -> str:
        return f"{self._prefix}.{to}"

    def signal_queue(self, worker_id: str) -> str:
        return f"{self.queue(worker_id)}.signals"

    def send(self, messages: Iterable[Message]) -> None:
        """Returns at once. What can't be sent is dropped."""
        if self.has_workers:
            self._unsent.extend(messages)
            if self._unsent:
                self._sender.wake()

    def lengths(self, queues: Iterable[str]) -> dict[str, int]:
        """The number of tasks that wait for each kind of slot. Raises `Unavailable`."""
        with self._producer() as producer:
            return {to: producer.channel.queue_declare(self.queue(to)).message_count for to in queues}

    def discard(self, to: str, count: int) -> None:
        with self._producer() as producer:
            for _ in range(count):
                producer.channel.basic_get(self.queue(to), no_ack=True)

    def forget(self, worker_ids: Sequence[str]) -> None:
        """Delete the queues of workers that are gone. A broker that is away has lost them already."""
        if worker_ids and self.has_workers:
            with suppress(Unavailable), self._producer() as producer:
                for id in worker_ids:
                    producer.channel.queue_purge(self.queue(id))
                    producer.channel.queue_purge(self.signal_queue(id))

    def new_app(self) -> "Celery":
        from celery import Celery  # Commands that send nothing start sooner without this import.

        app = Celery(
            "tuneyard", broker=_verified(self._url) if self._url else "memory://localhost", set_as_current=False
        )
        # A task is acknowledged when it arrives, since leases already see to it that no job is lost.
        redis = {"ack_emulation": False, "socket_connect_timeout": 2, "socket_keepalive": True}
        app.conf.update(
            task_ignore_result=True,
            task_publish_retry=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
            broker_transport_options=redis if self._url else {"polling_interval": 0.01},
            worker_enable_remote_control=self._url is not None,
            worker_cancel_long_running_tasks_on_connection_loss=True,  # It has no effect on ours, but warns if off.
        )
        return app

    def close(self) -> None:
        self._sender.stop()
        if "_producers" in vars(self):
            self._producers.connections.force_close_all()

    def _send_unsent(self) -> None:
        messages = [self._unsent.popleft() for _ in range(len(self._unsent))]
        with self._producer() as producer:
            for to, signal in messages:
                if signal:
                    producer.publish(signal, routing_key=self.signal_queue(to), serializer="json")
                else:
                    self._app.send_task(TASK, queue=self.queue(to), producer=producer, declare=[], ignore_result=True)

    @contextmanager
    def _producer(self) -> Iterator[Any]:
        from kombu.exceptions import KombuError
        from redis import RedisError

        try:
            with self._producers.acquire(block=True) as producer:
                yield producer
        except (KombuError, RedisError, OSError) as error:
            raise Unavailable("The broker can't be reached, so jobs start a few seconds late.") from error

    @cached_property
    def _producers(self) -> Any:
        """Celery's own pool is shared by all apps with the same host, whatever their TLS settings."""
        from kombu.pools import ProducerPool

        return ProducerPool(self._app.connection_for_write().Pool(_CONNECTIONS), limit=_CONNECTIONS)

    @cached_property
    def _app(self) -> "Celery":
        app = self.new_app()
        app.conf.broker_transport_options.update(max_retries=0, socket_timeout=2)
        return app


def _verified(url: str) -> str:
    """Celery checks no certificate unless the address tells it to."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    if parts.scheme != "rediss":
        return url
    query.setdefault("ssl_cert_reqs", "required")
    query.setdefault("ssl_check_hostname", str("none" not in query["ssl_cert_reqs"].lower()))
    return parts._replace(query=urlencode(query)).geturl()
