"""Which views of which samples each step trains on. All of it follows from the seed and the step's number."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from models.data.manifest import Sample
from models.pipeline import Examples
from models.spec import Spec

Item = tuple[Sample, Any]
"""A sample and a view of it."""


@dataclass(frozen=True)
class Phase:
    """A run of epochs with its own optimiser and schedule."""

    cached: bool
    """Whether only the head trains, on cached features."""
    lr: float
    first_step: int
    steps: int

    @property
    def end(self) -> int:
        return self.first_step + self.steps


def steps_per_epoch(spec: Spec, samples: int) -> int:
    return math.ceil(samples / (spec.data.batch_size * spec.train.accumulate * spec.train.devices))


def visited(examples: Examples, samples: list[Sample]) -> list[Sample]:
    """Each sample as often as an epoch has it."""
    return [sample for sample in samples for _ in range(examples.visits(sample))]


def with_enough_epochs(spec: Spec, samples: int) -> Spec:
    """Raise the epochs to reach `min_steps`, keeping the number of validations about the same."""
    epochs = min(100_000, math.ceil(spec.train.min_steps / steps_per_epoch(spec, samples)))
    if epochs <= spec.train.epochs:
        return spec
    every = min(100_000, spec.train.validate_every * epochs // spec.train.epochs)
    return spec.model_copy(update={"train": spec.train.model_copy(update={"epochs": epochs, "validate_every": every})})


class Plan:
    def __init__(self, spec: Spec, examples: Examples, samples: list[Sample]) -> None:
        self._spec = spec
        self._examples = examples
        self._distinct = samples
        self._samples = visited(examples, samples)
        self.epoch_steps = steps_per_epoch(spec, len(self._samples))
        head_steps = 0 if spec.model.frozen else spec.train.head_epochs * self.epoch_steps
        self.phases = [Phase(True, spec.train.head_lr, 0, head_steps)] if head_steps else []
        self.phases.append(Phase(spec.model.frozen, spec.train.lr, head_steps, spec.train.epochs * self.epoch_steps))
        self.steps = self.phases[-1].end

    def cached_views(self, sample: Sample) -> list[Any]:
        """The views that a frozen backbone sees. They follow from the file's hash, so that other jobs share them."""
        seed = int(sample.main.sha256[:16], 16)
        extra = range(1, self._spec.data.cached_views)
        augmented = [self._examples.random_view(sample, np.random.default_rng([seed, number])) for number in extra]
        return [*self._examples.favoured(sample), *augmented]

    def cached_items(self) -> list[Item]:
        return [(sample, view) for sample in self._distinct for view in self.cached_views(sample)]

    def items(self, phase: Phase, start: int, rank: int) -> Iterator[list[Item]]:
        """One rank's share of each step from `start` to the end of the phase."""
        ranks = self._spec.train.devices
        for epoch in range(start // self.epoch_steps, phase.end // self.epoch_steps):
            order = self._examples.epoch_order(self._samples, np.random.default_rng([self._spec.seed, epoch]))
            # Even shares leave no small last batch. A few samples may repeat, so that all ranks get equally many,
            # and the two that batch norm needs.
            shares = np.array_split(np.arange(len(order)), self.epoch_steps)
            for places in shares[max(0, start - epoch * self.epoch_steps) :]:
                places = np.resize(
                    places, ranks * max(math.ceil(len(places) / ranks), min(2, self._spec.data.batch_size))
                )
                mine = np.split(places, ranks)[rank]
                yield [self._item(int(order[place]), epoch, int(place), phase.cached) for place in mine]

    def _item(self, index: int, epoch: int, place: int, cached: bool) -> Item:
        sample = self._samples[index]
        seed = [self._spec.seed, epoch, place + 1]
        if not cached:
            return sample, self._examples.random_view(sample, np.random.default_rng(seed))
        views = self.cached_views(sample)
        return sample, views[np.random.default_rng(seed).integers(len(views)) if len(views) > 1 else 0]


def in_parts(items: list[Item], largest: int) -> list[list[Item]]:
    """Split a step's items into the fewest near-equal batches of at most `largest`, keeping neighbours together."""
    count = math.ceil(len(items) / largest)
    return [items[len(items) * part // count : len(items) * (part + 1) // count] for part in range(count)]
