"""What a model is, apart from its weights."""

from dataclasses import dataclass, field
from typing import Any

from models.catalogue import PIPELINES
from models.contract import Json
from models.errors import JobError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    """Enough to rebuild a network. It is stored in model.safetensors and in model.onnx."""

    pipeline: str
    spec: Any
    """An instance of the pipeline's own `Spec`, resolved."""
    classes: list[str]
    details: Json = field(default_factory=dict)
    """What the pipeline kept from the training data, such as original category ids."""
    thresholds: dict[str, float] = field(default_factory=dict)
    """The suggested score threshold of each class, for tasks that have them."""
    pruned: dict[str, dict[str, int]] = field(default_factory=dict)
    """By layer, the channels that pruning left on its `in` and `out` side."""

    @property
    def task(self) -> str:
        return PIPELINES[self.pipeline].task

    @property
    def primary_metric(self) -> str:
        return PIPELINES[self.pipeline].metrics[0]

    def to_json(self) -> Json:
        return {
            "format_version": FORMAT_VERSION,
            "task": self.task,
            "pipeline": self.pipeline,
            "classes": self.classes,
            "thresholds": self.thresholds,
            "details": self.details,
            "spec": self.spec.model_dump(mode="json"),
        } | ({"pruned": self.pruned} if self.pruned else {})

    @classmethod
    def from_json(cls, stored: Json) -> "ModelCard":
        if stored["format_version"] > FORMAT_VERSION or stored["pipeline"] not in PIPELINES:
            raise JobError("newer_format", "A newer Tuneyard made this model. Upgrade the worker.")
        spec = PIPELINES[stored["pipeline"]].spec.model_validate(stored["spec"])
        facts = stored["classes"], stored["details"], stored["thresholds"], stored.get("pruned", {})
        return cls(stored["pipeline"], spec, *facts)
