"""Fits the `auto` preset's batch to a GPU's memory, and its length to the dataset."""

import math
from dataclasses import replace

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.validation import merged, nested, value_at
from models.data.dataset import Dataset
from models.engine.batches import Feed
from models.engine.device import Device
from models.engine.model_file import build_network
from models.engine.plan import Plan, steps_per_epoch, visited
from models.engine.recompute import saved_bytes
from models.pipeline import load_pipeline

_SHARE_FOR_A_STEP = 0.35
"""Of the GPU's memory. The rest is for resident data, validation, and kernels' own work space."""
_PEAK_OVER_SAVED = 1.5
"""The backward pass also holds the gradients of some activations."""
_BYTES_A_PARAMETER = 28
"""Weights, gradients, Adam's two moments, the best weights so far and the copies that validation makes."""
_USUAL_SAMPLES = 5000
"""Beyond this, epochs fall with the square root of the dataset's size."""
_FEWEST_EPOCHS = 3
_MOST_CACHED_SAMPLES = 20_000
"""With more, a head learns soon enough with its backbone, and their features would fill the worker's disk."""
_MOST_HEAD_LENGTHS = 4
"""The head alone trains for at most this many times the steps that it needs."""
_VALIDATIONS = 6


def fitted(config: ModelConfig, dataset: Dataset, device: Device, asked: Json, head_steps: int) -> ModelConfig:
    """The config's batch is the largest worth having, and a head needs `head_steps`. What was `asked` for stays."""
    spec, samples = config.spec, dataset.split("train")
    task_dataset = load_pipeline(config.pipeline).task_dataset(config, dataset)
    count = len(visited(task_dataset, samples))
    values = spec.model_dump(mode="json")

    def settle(key: str, value: object) -> None:
        nonlocal values, spec
        if value_at(asked, key) is None:
            values = merged(values, nested(key, value))
            spec = type(spec).model_validate(values)

    if value_at(asked, "data.batch_size") is None:
        usual, fits = spec.data.batch_size, _largest_batch(config, Feed(task_dataset, device), device)
        settle("data.batch_size", batch_size(usual, fits, 2 * spec.data.batch_multiple))
        # Gradients are accumulated over the smaller batches, so that the learning rate still suits the step.
        settle("train.accumulate", spec.train.accumulate * usual // spec.data.batch_size)
    epoch_steps = steps_per_epoch(spec, count)
    epochs = max(_FEWEST_EPOCHS, round(spec.train.epochs * min(1, math.sqrt(_USUAL_SAMPLES / count))))
    settle("train.epochs", min(100_000, max(epochs, math.ceil(spec.train.min_steps / epoch_steps))))
    settle("train.validate_every", max(1, spec.train.epochs // _VALIDATIONS))
    if spec.train.head_epochs:
        size, epochs = spec.train.head_batch_size or spec.data.batch_size, spec.train.head_epochs
        # A laptop's small batches would keep a GPU waiting through a large dataset.
        while 2 * size <= spec.data.batch_size and epochs * steps_per_epoch(spec, count, size) > 2 * head_steps:
            size *= 2
        settle("train.head_batch_size", size)
        epoch_steps = steps_per_epoch(spec, count, spec.train.head_batch_size)
        epochs = max(min(epochs, _MOST_HEAD_LENGTHS * head_steps // epoch_steps), math.ceil(head_steps / epoch_steps))
        settle("train.head_epochs", epochs if count <= _MOST_CACHED_SAMPLES else 0)
    return replace(config, spec=spec)


def batch_size(usual: int, fits: int, least: int) -> int:
    """Halved until it fits."""
    while usual > fits and usual % 2 == 0 and usual // 2 >= least and usual // 2 % (least // 2) == 0:
        usual //= 2
    return usual


def _largest_batch(config: ModelConfig, feed: Feed, device: Device) -> int:
    """From what a real step of two samples saves for its backward pass. No pretrained weights are needed for that."""
    memory, network = device.memory(), build_network(config, None)
    assert memory
    device.adopt(network)
    plan = Plan(config.spec, feed.task_dataset, feed.task_dataset.dataset.split("train"))
    phase = plan.phases[-1]
    turns = next(plan.turns(phase, phase.first_step, 0))[:2]
    inputs, targets = feed.load(plan.items(phase, turns), with_targets=True)
    with device.autocast():
        saved = saved_bytes(network.train(), lambda: network.losses(network.encode(inputs), targets)).total()
    weights = _BYTES_A_PARAMETER * sum(parameter.numel() for parameter in network.parameters())
    # Under autocast each weight's cast is saved too, once for the whole batch.
    casts = 0 if device.precision == "fp32" else weights * 2 // _BYTES_A_PARAMETER
    each = _PEAK_OVER_SAVED * max(saved - casts, saved / 4) * config.spec.train.activation_memory / len(turns)
    return int((_SHARE_FOR_A_STEP * memory - weights) / max(1, each))
