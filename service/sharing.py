"""Lets requests share a query, so that polling costs the database the same for one client as for hundreds."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from fastapi.concurrency import run_in_threadpool

V = TypeVar("V")


class SharedReads:
    """Coalesces equal reads. Unlike a cache, it answers every caller with a query that began after it asked."""

    def __init__(self) -> None:
        self._next_runs: dict[Hashable, asyncio.Task[Any]] = {}
        self._locks = WeakValueDictionary[Hashable, asyncio.Lock]()

    async def __call__(self, read: Callable[..., V], *arguments: Hashable) -> V:
        """`read(*arguments)`, run in a thread. Equal calls that arrive meanwhile share the next run."""
        call = (read, *arguments)
        if call not in self._next_runs:
            self._next_runs[call] = asyncio.create_task(self._run(call))
        return await asyncio.shield(self._next_runs[call])

    async def _run(self, call: tuple[Any, ...]) -> Any:
        async with self._locks.setdefault(call, asyncio.Lock()):
            del self._next_runs[call]
            return await run_in_threadpool(*call)
