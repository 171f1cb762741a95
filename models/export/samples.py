"""The samples that an export traces, checks and calibrates with."""

import copy
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, pairwise

import numpy as np
import torch
from PIL import Image

from models.core.tensors import Tensors
from models.data.dataset import Arrays
from models.data.manifest import Sample
from models.data.pixels import stretch, unresized
from models.data.task_dataset import Stretch
from models.engine.batches import Feed
from models.engine.meter import Meter
from models.export import opencv
from models.export.layout import Layout

TRACED_BATCH = 2
CHECKED_BATCHES = (1, 3, 4)
_SELECTION_SAMPLES = 16
_FRAME_SCALES = ((4.3, 3.1), (0.6, 0.9), (1.4, 2.7))
"""The heights and widths of the checked batches of frames, over the network's: taller and wider, larger and smaller."""


class Samples:
    def __init__(self, feed: Feed, frames: bool) -> None:
        """`frames` says that the file resizes images itself. Its network then sees them as OpenCV would resize them."""
        self._feed, self._dataset, self._frames = feed, feed.task_dataset.dataset, frames
        self._for_file = _with_stretch(feed, unresized) if frames else feed
        self._for_network = _with_stretch(feed, opencv.stretch) if frames else feed
        self._rng = np.random.default_rng(0)
        pool = self._dataset.split("val") or self._dataset.split("all")
        self.spread = _spread(pool, TRACED_BATCH + sum(CHECKED_BATCHES))

    def inputs(self, samples: list[Sample]) -> Tensors:
        """What the exported model takes for one view of each sample."""
        return _batch(self._for_file, samples)

    def first_view(self, sample: Sample) -> Tensors:
        """What predict.py gives the exported model first."""
        return self._for_file.load([(sample, self._feed.task_dataset.views(sample)[0])])[0]

    def batches(self) -> list[Tensors]:
        """The batch to trace with, then those to check with."""
        bounds = pairwise(accumulate((0, TRACED_BATCH, *CHECKED_BATCHES)))
        traced, *checked = (self.spread[start:end] for start, end in bounds)
        if not self._frames:
            return [self.inputs(samples) for samples in (traced, *checked)]
        # A batch has one size, and so may a whole dataset. These batches are therefore resized, each in its own way.
        feeds = [_with_stretch(self._feed, partial(_scaled, scales)) for scales in _FRAME_SCALES]
        by_area = sorted(self.spread, key=lambda sample: sample.main.width * sample.main.height)
        as_they_are = [self.inputs([sample]) for sample in (by_area[0], by_area[-1])]
        return [_batch(self._for_network, traced), *map(_batch, feeds, checked), *as_they_are]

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
            inputs = self._for_network.load([(sample, views[self._rng.integers(len(views))])])[0]
            yield {name: tensor.numpy() for name, tensor in layout.fed(inputs).items()}


def _batch(feed: Feed, samples: list[Sample]) -> Tensors:
    """One view of each sample. Of tiles it takes one with an object, which proves more than an empty one."""
    return feed.load([(sample, feed.task_dataset.favoured(sample)[0]) for sample in samples])[0]


def _with_stretch(feed: Feed, resize: Stretch) -> Feed:
    task_dataset = copy.copy(feed.task_dataset)
    task_dataset.stretch = resize
    return Feed(task_dataset, feed.device)


def _scaled(scales: tuple[float, float], image: Image.Image, height: int, width: int) -> np.ndarray:
    return stretch(image, round(height * scales[0]), round(width * scales[1]))


def _spread(samples: list[Sample], count: int) -> list[Sample]:
    """Samples from all over a list, which is often sorted by class. A short list repeats."""
    if len(samples) < count:
        return [samples[index % len(samples)] for index in range(count)]
    return [samples[index] for index in np.linspace(0, len(samples) - 1, count, dtype=int)]
