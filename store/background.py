"""A thread that repeats one piece of work."""

import logging
import threading
from collections.abc import Callable

from store.errors import StoreError

log = logging.getLogger(__name__)


class PeriodicTask:
    """Calls `work` when woken, and every `seconds` if given. Wake-ups that come during a call merge into one more."""

    def __init__(self, name: str, work: Callable[[], object], seconds: float | None = None) -> None:
        self.seconds = seconds
        self._work = work
        self._woken = threading.Event()
        self._starting = threading.Lock()
        self.stopped = False
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def wake(self) -> None:
        """Work now. The first call starts the thread."""
        self._woken.set()
        with self._starting:
            if self._thread.ident is None and not self.stopped:
                self._thread.start()

    def stop(self, timeout: float = 2) -> None:
        with self._starting:
            self.stopped = True
        self._woken.set()
        if self._thread.is_alive():
            self._thread.join(timeout)

    def _repeat(self) -> None:
        complaint = None
        while True:
            self._woken.wait(self.seconds)
            self._woken.clear()
            if self.stopped:
                return
            try:
                self._work()
                complaint = None
            except Exception as error:
                # An outage is logged when it begins, not on every round.
                if str(error) != complaint:
                    expected = error.for_operator if isinstance(error, StoreError) else None
                    log.warning("%s: %s", self._thread.name, expected or error, exc_info=not expected)
                complaint = str(error)
