"""Batches of P classes with K images each, so that every image meets some of its own class and some of others."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np


class Deck:
    """Deals its items in random order, and none again before all have been dealt."""

    def __init__(self, configs: Sequence[int], rng: np.random.Generator) -> None:
        self._items = configs
        self._rng = rng
        self._left: list[int] = []

    def deal(self, count: int) -> list[int]:
        """A hand repeats an item only if it is larger than the deck."""
        hand: list[int] = []
        while len(hand) < count:
            if not self._left:
                # Cards are taken from the end, so those already in the hand go to the front.
                self._left = sorted(self._rng.permutation(self._items).tolist(), key=lambda item: item not in hand)
            hand.append(self._left.pop())
        return hand


def class_batches(labels: list[str], batches: int, classes: int, images: int, rng: np.random.Generator) -> np.ndarray:
    """Indices into `labels`, as [batches, classes, images]. Classes come equally often, whatever their sizes."""
    members = defaultdict(list)
    for index, label in enumerate(labels):
        members[label].append(index)
    decks = [Deck(indices, rng) for indices in members.values()]
    turns = Deck(range(len(decks)), rng)
    return np.array([[decks[turn].deal(images) for turn in turns.deal(classes)] for _ in range(batches)])
