"""Batches of P classes with K images each, so that every image meets some of its own class and some of others."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


class ShuffledCycle:
    """Gives out its items in random order, and none again before all have been given."""

    def __init__(self, items: Sequence[int], rng: np.random.Generator) -> None:
        self._items = items
        self._rng = rng
        self._left: list[int] = []

    def take(self, count: int) -> list[int]:
        """An item comes twice only if `count` is more than the number of items."""
        taken: list[int] = []
        while len(taken) < count:
            if not self._left:
                # Items are popped from the end, so those that this call has already taken go to the front.
                self._left = sorted(self._rng.permutation(self._items).tolist(), key=lambda item: item not in taken)
            taken.append(self._left.pop())
        return taken


def class_batches(labels: list[str], batches: int, classes: int, images: int, rng: np.random.Generator) -> np.ndarray:
    """Indices into `labels`, as [batches, classes, images]. Classes come equally often, whatever their sizes."""
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    cycles = [ShuffledCycle(indices, rng) for indices in members.values()]
    turns = ShuffledCycle(range(len(cycles)), rng)
    return np.array([[cycles[turn].take(images) for turn in turns.take(classes)] for _ in range(batches)])
