"""What training makes of one view, by the path that a job takes."""

import numpy as np

from models.data.augmentation.draws import Augmented, Pane, View, draw
from models.engine.batches import Feed
from models.engine.device import Device


def random_view(task_dataset, sample, seed):
    rng = np.random.default_rng(seed)
    return draw([(sample, task_dataset.pick(sample, rng))], task_dataset.recipe, rng)


def mirrored(sample, window):
    left, top, right, bottom = window
    return Augmented((Pane(sample, View(window), (left - right, 0, right, 0, bottom - top, top)),))


def batch_of(task_dataset, items):
    return Feed(task_dataset, Device("cpu", 1)).load(items, with_targets=True)


def trained_on(task_dataset, sample, view):
    """The inputs and the targets, without the batch axis and without the tables' padding."""
    inputs, targets = (
        {name: rows[0] for name, rows in part.items()} for part in batch_of(task_dataset, [(sample, view)])
    )
    for name, mask in {"boxes": "valid", "labels": "valid", "ignore": "ignored"}.items():
        if name in targets:
            targets[name] = targets[name][targets[mask]]
    return inputs, targets
