"""The Celery consumer, whose one task tells this worker to look at the job table.

Jobs don't run inside the task: they would then stop being claimed whenever Redis is down.
"""

from collections.abc import Callable
from typing import Any

from store.background import PeriodicTask
from store.wakeups import TASK, celery_app


class Consumer:
    def __init__(self, broker_url: str, name: str, on_message: Callable[[], None]) -> None:
        self._broker_url = broker_url
        self._name = name
        self._on_message = on_message
        self._controller: Any = None
        self._restarter = PeriodicTask("celery", self._consume, 5)  # Starts the consumer again if it fails.
        self._restarter.wake()

    def stop(self) -> None:
        """Returns at once. The consumer ends on the next turn of its event loop."""
        from celery.exceptions import WorkerShutdown

        def shut_down() -> None:
            raise WorkerShutdown(0)

        self._restarter.stop(0)
        if self._controller:
            self._controller.hub.call_soon(shut_down)

    def _consume(self) -> None:
        app = celery_app(self._broker_url)
        app.set_current()  # For this thread, in which the solo pool also runs the task.

        @app.task(name=TASK, shared=False)
        def run_next() -> None:
            self._on_message()

        quiet = {"without_mingle": True, "without_gossip": True, "without_heartbeat": True}
        self._controller = app.WorkController(hostname=self._name, pool_cls="solo", concurrency=1, **quiet)
        if not self._restarter.stopped:
            self._controller.start()
