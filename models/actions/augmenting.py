"""Switches off the augmentation that would change a dataset's labels, when a training first starts."""

from dataclasses import replace

from models.core.config import ModelConfig
from models.core.contract import Json, Reporter
from models.core.validation import listed, value_at
from models.data.augmentation.confusion import confused_classes
from models.data.task_dataset import TaskDataset

SWITCHED_OFF = "augment_switched_off"
"""In a model's details: the values that these settings had, from which a child decides again."""
_CHANGES = {"flip": "A mirror", "colour": "Other brightness, contrast or saturation", "grey": "Turning images grey"}


def keeping_labels(task_dataset: TaskDataset, asked_for: Json, reporter: Reporter) -> ModelConfig:
    """The config of `task_dataset`, without the augmentation that confuses its classes, unless that was `asked_for`."""
    config, off = task_dataset.config, {}
    augments = not config.spec.model.frozen or config.spec.data.cached_views != 1
    settings = {key: value for key in _CHANGES if augments and (value := getattr(task_dataset.recipe, key))}
    for key, pairs in confused_classes(task_dataset, settings).items():
        setting, classes = f"data.augment.{key}", listed([f"'{first}' and '{second}'" for first, second in pairs], 5)
        finding = f"{_CHANGES[key]} makes these classes look like each other: {classes}."
        if value_at(asked_for, setting) is None:
            off[key] = settings[key]
            reporter.event("augmentation_off", f"{finding} So {setting} is 0, in place of {settings[key]}.")
        else:
            advice = f"{setting} stays {settings[key]}, as the request says. Leave it out, or set it to 0."
            reporter.event("augmentation_changes_labels", f"{finding} {advice}", "warning")
    details = {key: value for key, value in config.details.items() if key != SWITCHED_OFF}
    if not off:
        return replace(config, details=details)
    augment = config.spec.data.augment.model_copy(update=dict.fromkeys(off, 0.0))
    return replace(config.with_settings(data={"augment": augment}), details=details | {SWITCHED_OFF: off})
