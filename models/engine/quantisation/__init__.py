"""The PyTorch side of int8: evening out channels before any export to it, and quantisation-aware fine-tuning."""

from functools import partial

import numpy as np
from torch import Tensor

from models.core.tensors import Tensors
from models.engine.batches import Feed
from models.engine.quantisation.dataflow import Run
from models.engine.resident import grouped
from models.pipeline import Network

_SAMPLES, _BATCH_SIZE = 32, 4


def calibration_runs(network: Network, feed: Feed, with_losses: bool) -> list[Run]:
    """Passes over a few training samples. The losses are there for the layers that only training uses."""
    task_dataset, rng = feed.task_dataset, np.random.default_rng(0)
    samples = task_dataset.dataset.split("train")
    chosen = [samples[index] for index in rng.permutation(len(samples))[:_SAMPLES]]
    items = [(sample, task_dataset.favoured(sample)[0]) for sample in chosen]

    def run(inputs: Tensors, targets: Tensors) -> list[Tensor]:
        features = network.encode(inputs)
        if with_losses:
            network.losses(features, targets)
        return list(network.head(features).values())

    network.eval()
    return [partial(run, *feed.load(group, with_losses)) for group in grouped(items, _BATCH_SIZE)]
