"""From groups of items to batches of tensors on a device."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader, Dataset

from models.engine.device import Device
from models.engine.plan import Item
from models.pipeline import Examples, Tensors

_PIXELS_WORTH_THREADS = 2**20

T = TypeVar("T")
Batch = tuple[Tensors, list[Tensors]]
"""Stacked inputs or features, and each sample's target."""


def grouped(values: Iterable[T], size: int) -> Iterator[list[T]]:
    source = iter(values)
    while group := list(islice(source, size)):
        yield group


@dataclass(frozen=True)
class Feed:
    examples: Examples
    device: Device
    workers: int = 0
    features: Callable[[Item], Tensors] | None = None
    """Reads an item's cached features, which then take the place of its inputs."""
    threaded: bool = True
    """Whether a large batch may be decoded by several threads."""

    def load(self, items: list[Item], with_targets: bool) -> Batch:
        return _stacked(self._rows(items), items if with_targets else [], self.examples)

    def _rows(self, items: list[Item]) -> list[Tensors]:
        if self.features:
            return [self.features(item) for item in items]
        if self.workers or not self.threaded or self.device.threads == 1 or _pixels(items) < _PIXELS_WORTH_THREADS:
            return [self.examples.inputs(*item) for item in items]
        # Decoders let go of the interpreter. A sample's views stay together, since they share its picture.
        runs = [list(run) for _, run in groupby(items, lambda item: item[0].key)]
        with ThreadPoolExecutor(self.device.threads) as pool:
            return list(chain.from_iterable(pool.map(lambda run: [self.examples.inputs(*item) for item in run], runs)))

    def _to_augment(self, items: list[Item]) -> Batch:
        """Like `load`, but leaves to the device what can be done to a whole batch."""
        deferred = [self.examples.deferred(view) for _, view in items]
        rows = self._rows([(sample, plain) for (sample, _), (plain, _) in zip(items, deferred, strict=True)])
        return _stacked([row | extra for row, (_, extra) in zip(rows, deferred, strict=True)], items, self.examples)

    def batches(self, groups: Iterable[list[Item]], with_targets: bool = False) -> Iterator[Batch]:
        augmenting = with_targets and not self.features
        loader = DataLoader(
            _Groups(self._to_augment if augmenting else partial(self.load, with_targets=with_targets)),
            batch_size=None,
            sampler=groups,
            # An evicted feature is recomputed on reading, which only the process with the network can do.
            num_workers=0 if self.features else self.workers,
            pin_memory=self.device.is_cuda,
            collate_fn=_unchanged,
            # Otherwise the loader would draw its seed from the generator that dropout uses.
            generator=torch.Generator(),
        )
        for tensors, targets in loader:
            tensors = self.device.inputs(tensors)
            yield (
                self.examples.augment(tensors) if augmenting else tensors,
                [self.device.move(target) for target in targets],
            )


class _Groups(Dataset[Batch]):
    def __init__(self, load: Callable[[list[Item]], Batch]) -> None:
        self._load = load

    def __getitem__(self, items: Any) -> Batch:
        return self._load(items)


def _stacked(rows: list[Tensors], wanted: list[Item], examples: Examples) -> Batch:
    tensors = {name: torch.stack([row[name] for row in rows]) for name in sorted(rows[0])}
    return tensors, [{} if sample.label is None else examples.target(sample, view) for sample, view in wanted]


def _pixels(items: list[Item]) -> int:
    return sum(sample.main.width * sample.main.height for sample, _ in items)


def _unchanged(batch: Any) -> Any:
    return batch
