"""The samples that an export traces, checks and calibrates with."""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import torch

from models.core.tensors import Tensors
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.engine.batches import Feed
from models.engine.meter import Meter
from models.export.layout import Layout

TRACED_BATCH = 2
CHECKED_BATCHES = (1, 3, 4)
_SELECTION_SAMPLES = 16


class Samples:
    def __init__(self, feed: Feed) -> None:
        self._feed, self._dataset = feed, feed.task_dataset.dataset
        self._rng = np.random.default_rng(0)
        pool = self._dataset.split("val") or self._dataset.split("all")
        self.spread = _spread(pool, TRACED_BATCH + sum(CHECKED_BATCHES))

    def inputs(self, samples: list[Sample]) -> Tensors:
        """One view of each sample. Of tiles it takes one with an object, which proves more than an empty one."""
        return self._feed.load([(sample, self._feed.task_dataset.favoured(sample)[0]) for sample in samples])[0]

    def batches(self) -> list[Tensors]:
        """The batch to trace with, then those to check with."""
        bounds = pairwise(accumulate((0, TRACED_BATCH, *CHECKED_BATCHES)))
        return [self.inputs(self.spread[start:end]) for start, end in bounds]

    def edge_cases(self) -> dict[str, Tensors]:
        """The task's unusual inputs by their names, each as a batch of one."""
        return {
            case: self._feed.device.inputs({name: torch.tensor(array)[None] for name, array in arrays.items()})
            for case, arrays in self._feed.task_dataset.edge_cases(self.spread[0]).items()
        }

    def for_reduction(self, most_to_calibrate: int) -> tuple[list[Sample], list[Sample]]:
        """Training samples that choose the layers to leave in float, and others that give the tensors' ranges."""
        self._rng, train = np.random.default_rng(0), self._dataset.split("train")
        shuffled = [train[index] for index in self._rng.permutation(len(train))]
        held = min(_SELECTION_SAMPLES, -(-len(train) // 2))
        return shuffled[:held], shuffled[held:][:most_to_calibrate] or shuffled

    def fed(self, samples: list[Sample], layout: Layout, meter: Meter) -> Iterator[Arrays]:
        """What the graph takes for a random view of each sample."""
        for done, sample in enumerate(samples):
            meter.tick(done, len(samples))
            views = self._feed.task_dataset.favoured(sample)
            inputs = self._feed.load([(sample, views[self._rng.integers(len(views))])])[0]
            yield {name: tensor.numpy() for name, tensor in layout.fed(inputs).items()}


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    """Samples from all over a list, which is often sorted by class. A short list repeats."""
    if len(samples) < count:
        return [samples[index % len(samples)] for index in range(count)]
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count, dtype=int)]
