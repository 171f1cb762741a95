"""Telling workers to look at the job table.

The `run_next` message carries nothing, and goes to every worker: on a shared queue, a busy worker could take the one
that an idle worker needed. Workers also poll once a second, so a lost or repeated message does no harm.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from store.background import PeriodicTask
from store.errors import Unavailable

if TYPE_CHECKING:
    from celery import Celery

TASK = "tuneyard.run_next"
EXCHANGE = "tuneyard.workers"


def celery_app(broker_url: str) -> "Celery":
    # An embedded service starts sooner without these imports.
    from celery import Celery
    from kombu.common import Broadcast

    app = Celery("tuneyard", broker=broker_url, set_as_current=False)
    app.conf.update(
        # On Redis the routing key is part of the channel's name, and Celery gives a queue without one its default.
        task_queues=[Broadcast(EXCHANGE, routing_key=TASK)],
        task_routes={TASK: {"exchange": EXCHANGE, "exchange_type": "fanout", "routing_key": TASK}},
        task_ignore_result=True,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"ack_emulation": False, "socket_connect_timeout": 2, "socket_keepalive": True},
        worker_enable_remote_control=False,
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    return app


class Wakeups:
    def __init__(self, broker_url: str | None) -> None:
        self.listeners: list[Callable[[], None]] = []
        """Workers in this process, which are woken without the broker."""
        self._broker_url = broker_url
        # Publishing has its own thread, so that a frozen broker holds up no request.
        self._sender = PeriodicTask("wake-ups", self.publish)

    def send(self) -> None:
        for listener in self.listeners:
            listener()
        if self._broker_url:
            self._sender.wake()

    def publish(self) -> None:
        """Send one message now, or raise `Unavailable`. Without a broker there is nothing to do."""
        if not self._broker_url:
            return
        from kombu import Exchange
        from kombu.exceptions import KombuError
        from redis import RedisError

        try:
            # Celery doesn't declare a broadcast's exchange, and Redis's transport would then take it for a direct one.
            self._app.send_task(TASK, declare=[Exchange(EXCHANGE, "fanout")])
        except (KombuError, RedisError, OSError) as error:
            raise Unavailable("The broker can't be reached, so jobs start up to a second late.") from error

    def close(self) -> None:
        self._sender.stop()

    @cached_property
    def _app(self) -> "Celery":
        app = celery_app(self._broker_url or "")
        app.conf.broker_transport_options.update(max_retries=0, socket_timeout=2)
        return app
