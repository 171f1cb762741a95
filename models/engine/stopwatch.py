"""Where a job's time goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


class Stopwatch:
    """Each moment counts once, for the innermost activity. On a GPU, queued work counts where it is waited for."""

    def __init__(self, first: str) -> None:
        self._seconds: dict[str, float] = defaultdict(float)
        self._activity, self._since = first, time.perf_counter()

    @contextmanager
    def __call__(self, activity: str) -> Iterator[None]:
        outer = self.switch(activity)
        try:
            yield
        finally:
            self.switch(outer)

    def switch(self, activity: str) -> str:
        """Returns the activity that ends."""
        ended, now = self._activity, time.perf_counter()
        self._seconds[ended] += now - self._since
        self._activity, self._since = activity, now
        return ended

    def seconds(self) -> dict[str, float]:
        self.switch(self._activity)
        return {activity: round(spent, 3) for activity, spent in self._seconds.items()}
