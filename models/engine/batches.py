"""From views of samples to batches on a device: the one path by which data reaches a network."""

import copy
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, groupby, tee
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from models.core.cache_entries import Room
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts, collate
from models.data.augmentation.draws import Augmented, Pane
from models.data.augmentation.pictures import Picture, PictureCache
from models.data.augmentation.warp import Layout, Warp
from models.data.dataset import Arrays
from models.data.manifest import File, Sample
from models.data.task_dataset import TaskDataset
from models.engine.device import Device
from models.engine.loading import Loader
from models.engine.meter import Meter
from models.engine.plan import Item
from models.engine.resident import Atlas, Table

_PIXELS_WORTH_THREADS = 2**20
_WORKERS_WITHOUT_DECODING = 2
_NO_PIXELS = torch.empty(0, dtype=torch.int32)

Batch = tuple[Tensors, Tensors]
"""Inputs or features, and the targets."""


class Features(Protocol):
    def stored(self, item: Item) -> Arrays | None: ...

    def read(self, items: list[Item]) -> list[Arrays]:
        """Computes the entries that aren't stored, which only the process with the network can do."""


class _Prepared(NamedTuple):
    """A batch as it leaves the host."""

    given: Tensors
    """Inputs or features as they are, or their `rows` in the table. Empty if they are to be made on the device."""
    sources: Tensors
    labels: Tensors
    geometry: Tensors
    layout: Layout | None


class Feed:
    """With `features`, these take the place of the inputs. The views of a batch are all plain, or all `Augmented`.

    A feed serves either `batches` or one call of `drawn`.
    """

    def __init__(
        self,
        task_dataset: TaskDataset,
        device: Device,
        workers: int = 0,
        features: Features | None = None,
        threads: int = 0,
    ) -> None:
        """`threads` may decode a large batch together; 0 takes the device's."""
        self.task_dataset = task_dataset
        self.device = device
        self.features = features
        self._workers = workers
        self._threads = threads or device.threads
        self._table: Table | None = None
        self._atlas: Atlas | None = None
        self._pictures = PictureCache()
        self._loader: Loader[Any, _Prepared] | None = None

    @property
    def resident(self) -> bool:
        """Whether the inputs, or what they are made from, stay on the device."""
        return bool(self._table or (self._atlas and not self.features))

    def hold(self, items: list[Item], meter: Meter) -> None:
        """Keep these items' features, or their plain inputs, on the device if they fit. No others may be asked for."""
        keyed = {_key(item): item for item in items}
        self._table = Table.if_it_fits(keyed, partial(self._rows, threads=self._threads), self.device, meter)

    def hold_pictures(
        self, panes: Callable[[], Iterable[Pane]], with_targets: bool, cache: Path, room: Room, meter: Meter
    ) -> None:
        """Keep the pictures of these panes on the disk and the device, where they fit. No others may be asked for."""
        parts = [self.task_dataset.source] * (not self.features) + [self.task_dataset.label] * with_targets

        def wanted() -> Iterator[list[Picture]]:
            for pane in panes() if parts else ():
                if not (pictures := _pictures_of(pane, parts)):
                    return  # A task has pictures for all its samples, or for none.
                yield pictures

        self._pictures = PictureCache(cache, chain.from_iterable(wanted()), room)
        self._atlas = Atlas.if_it_fits(wanted, self._pictures, self.device, meter)

    def load(self, items: list[Item], with_targets: bool = False) -> Batch:
        """One batch, prepared in this process."""
        return self._finished(self._prepared(items, with_targets, self._threads), lambda: items)

    def batches(self, groups: Iterable[list[Item]]) -> Iterator[Tensors]:
        """The inputs of each group. The same loader processes serve every call."""
        if self._table or not self._workers:
            return (self.load(items)[0] for items in groups)
        if not self._loader:
            # From a copy, since a reference cycle between the feed and its loader would keep the processes alive.
            own = copy.copy(self)
            self._loader = Loader(lambda items: own._prepared(items, False, 1), self._workers, self.device.is_cuda)
        groups, ahead = tee(groups)
        pairs = zip(self._loader(ahead), groups, strict=True)
        return (self._finished(prepared, partial(list, items))[0] for prepared, items in pairs)

    def drawn(self, tasks: Iterable[Any], draw: Callable[[Any], list[Item]], with_targets: bool) -> Iterator[Batch]:
        """A batch for each task. Loader processes also `draw` its views, so that the steps' process needn't."""
        if not self._workers:
            yield from (self.load(draw(task), with_targets) for task in tasks)
            return
        workers = min(self._workers, _WORKERS_WITHOUT_DECODING) if self.resident else self._workers
        self._loader = Loader(lambda task: self._prepared(draw(task), with_targets, 1), workers, self.device.is_cuda)
        tasks, ahead = tee(tasks)
        for prepared, task in zip(self._loader(ahead), tasks, strict=True):
            yield self._finished(prepared, partial(draw, task))

    def close(self) -> None:
        """End the loader processes, and free the device's memory."""
        if self._loader:
            self._loader.close()
        self._loader = self._table = self._atlas = None

    def _prepared(self, items: list[Item], with_targets: bool, threads: int) -> _Prepared:
        task_dataset, given = self.task_dataset, {}
        warped = not self.features and isinstance(items[0][1], Augmented)
        if self._table:
            given = {"rows": np.array([self._table.rows[_key(item)] for item in items])}
        elif self.features:
            entries = [self.features.stored(item) for item in items]
            given = _stacked(found) if len(found := list(filter(None, entries))) == len(items) else {}
        elif not warped:
            given = self._rows(items, threads)
        if not (warped or with_targets):
            return _Prepared(_tensors(given), {}, {}, {}, None)
        views = [as_augmented(item) for item in items]
        if not self._atlas:
            task_dataset.dataset.prefetch(self._files_to_collate(views, warped, with_targets))
        size = views[0].panes[0].view.size or getattr(task_dataset.config.spec.data, "image_size", (1, 1))
        sources, labels, geometry, layout = collate(
            views,
            task_dataset.source if warped else None,
            task_dataset.label if with_targets else None,
            size,
            self._atlas.starts if self._atlas else self._pictures,
        )
        return _Prepared(_tensors(given), _tensors(sources), _tensors(labels), _tensors(geometry), layout)

    def _files_to_collate(self, views: list[Augmented], warped: bool, with_targets: bool) -> Iterator[File]:
        """The files that a batch will read, because what is made from them is not among the cached pictures."""
        parts = [self.task_dataset.source] * warped + [self.task_dataset.label] * with_targets
        for pane in (pane for view in views for pane in view.panes):
            if (warped and not self._pictures.kept) or not all(map(self._pictures.has, _pictures_of(pane, parts))):
                files = self._files_of(pane.sample, pane.view)
                yield from files if warped else files[1:]  # Labels don't need the main file.

    def _files_of(self, sample: Sample, view: Any) -> list[File]:
        """Of a sequence, whose roles are such as "rgb/0", a view reads only some."""
        key = self.task_dataset.input_key(sample, view) if len(sample.files) > 1 else ""
        return [file for role, file in sample.files.items() if "/" not in role or file.sha256 in key]

    def _finished(self, prepared: _Prepared, items: Callable[[], list[Item]]) -> Batch:
        device, task_dataset = self.device, self.task_dataset
        kept = {name: prepared.labels.pop(name) for name in task_dataset.on_host if name in prepared.labels}
        given, sources, labels, geometry = device.upload(prepared[:4])
        if self._table:
            given = self._table.take(given["rows"])
        elif self.features and not given:  # An entry has no room in the cache, or was evicted.
            given = _tensors(self._rows(items(), 1))
        if prepared.layout is None:
            return device.inputs(given), {}
        atlas = self._atlas.pixels if self._atlas else geometry.get("atlas", _NO_PIXELS)
        batch = Warp(sources, labels | kept, geometry, atlas, prepared.layout, task_dataset.recipe)
        return device.inputs(given or task_dataset.augmented(batch)), task_dataset.targets(batch) if labels else {}

    def _rows(self, items: list[Item], threads: int) -> Arrays:
        if self.features:
            return _stacked(self.features.read(items))
        self.task_dataset.dataset.prefetch(file for item in items for file in self._files_of(*item))
        if threads == 1 or sum(sample.main.width * sample.main.height for sample, _ in items) < _PIXELS_WORTH_THREADS:
            return _stacked([self.task_dataset.inputs(*item) for item in items])
        # Decoders release the GIL. A sample's views stay together, since they share its picture.
        runs = [list(run) for _, run in groupby(items, lambda item: item[0].key)]
        with ThreadPoolExecutor(threads) as pool:
            found = pool.map(lambda run: [self.task_dataset.inputs(*item) for item in run], runs)
            return _stacked(list(chain.from_iterable(found)))


def as_augmented(item: Item) -> Augmented:
    sample, view = item
    return view if isinstance(view, Augmented) else Augmented((Pane.plain(sample, view),))


def _pictures_of(pane: Pane, parts: Iterable[Callable[[Pane], Parts]]) -> list[Picture]:
    return [picture for part in parts for value in part(pane).values() if isinstance(value, list) for picture in value]


def _key(item: Item) -> tuple[str, Any]:
    sample, view = item
    return sample.key, (view.panes[0].view, view.key) if isinstance(view, Augmented) else view


def _stacked(rows: list[Arrays]) -> Arrays:
    return {name: np.stack([row[name] for row in rows]) for name in sorted(rows[0])}


def _tensors(arrays: Arrays) -> Tensors:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}
