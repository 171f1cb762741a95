"""Prepares batches in other processes, ahead of the step that needs them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from models.core.errors import LoaderStalled

PATIENCE_SECONDS = 600.0

Task = TypeVar("Task")
Result = TypeVar("Result")


class Loader(Generic[Task, Result]):
    """Maps `work` over tasks, in order. Its processes start at the first call, and serve the later ones in turn."""

    def __init__(self, work: Callable[[Task], Result], workers: int, pinned: bool) -> None:
        self._tasks = _Tasks()
        self._running: Iterator[Result] = iter(())
        self._loader: Iterable[Result] = DataLoader(
            _Work(work),
            batch_size=None,
            sampler=self._tasks,
            num_workers=workers,
            collate_fn=_unchanged,
            pin_memory=pinned,
            timeout=PATIENCE_SECONDS if workers else 0,
            # A rank is spawned, and by default so would its loaders be, each importing PyTorch anew.
            multiprocessing_context="fork" if workers else None,
            persistent_workers=workers > 0,
            # Otherwise the loader would draw its seed from the generator that dropout uses.
            generator=torch.Generator(),
        )

    def __call__(self, tasks: Iterable[Task]) -> Iterator[Result]:
        self._tasks.pending = tasks
        self._running = iter(self._loader)
        try:
            while (result := next(self._running, None)) is not None:
                yield result
        except RuntimeError as error:
            if "DataLoader timed out" not in str(error):
                raise
            raise LoaderStalled(f"The loader processes gave no batch for {PATIENCE_SECONDS:g} seconds.") from None

    def close(self) -> None:
        """The processes end with the last reference to them. Left to the garbage collector, each takes five seconds."""
        self._loader, self._running = (), iter(())


class _Tasks:
    pending: Iterable[Any] = ()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.pending)


class _Work(Dataset[Any]):
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def __getitem__(self, task: Any) -> Any:
        return self._work(task)


def _unchanged(batch: Any) -> Any:
    return batch
