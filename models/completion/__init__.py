"""From a request's spec to the one that its job runs with. Nothing here imports torch."""

from dataclasses import dataclass

from models.catalogue import Entry
from models.completion.limits import check_export, check_gates
from models.completion.space import complete_space
from models.completion.training import after_pruning, defaults_for, exact_epochs, geometry_of, inherited
from models.contract import Json
from models.errors import SpecError
from models.job_specs import EvaluateSpec, ExportSpec
from models.spec import Spec
from models.validation import merged, suggestion, validated

__all__ = ["CompletedSpec", "complete_spec"]


@dataclass(frozen=True)
class CompletedSpec:
    spec: Json
    warnings: list[str]
    devices: int = 1
    """How many devices the job needs at once."""
    model_spec: Json | None = None
    """For an action that makes a model, the defaults of a `train` that starts from it."""
    overrides: Json | None = None
    """The settings that replace those that a parent's model turns out to have, or that `auto` chooses on a GPU."""


def complete_spec(entry: Entry, action: str, request: Json, parent: Json | None = None) -> CompletedSpec:
    """Lay a request's spec over its defaults, and check the result. `parent` is the `model_spec` of its model."""
    if action not in entry.actions:
        raise SpecError([("action", f"{entry.name} has no such action. {suggestion(action, entry.actions)}")])
    if issubclass(entry.specs[action], Spec):
        return _training(entry, action, request, parent)
    spec = validated(entry.specs[action], request, "spec")
    if isinstance(spec, ExportSpec):
        check_export(entry, spec, parent)
    if isinstance(spec, EvaluateSpec):
        check_gates(entry, spec)
    pruned = merged(parent, after_pruning(parent)) if parent and action == "prune" else None
    return CompletedSpec(spec.model_dump(mode="json"), [], model_spec=pruned)


def _training(entry: Entry, action: str, request: Json, parent: Json | None) -> CompletedSpec:
    overrides = None
    if parent is not None and action != "distill":
        overrides = inherited(entry, request, parent)
        values = merged(parent, overrides)
    else:
        values = merged(defaults_for(entry, request, teacher=parent, distilling=action == "distill"), request)
        if values["preset"] == "auto":
            overrides = merged(merged(geometry_of(parent), exact_epochs(request)), request)
    spec = validated(entry.specs[action], values, "spec")
    assert isinstance(spec, Spec)
    frozen = spec.model_dump(mode="json")
    model_spec = _of_the_model(frozen)
    if action == "sweep":
        frozen["sweep"]["space"] = complete_space(entry, model_spec, frozen["sweep"]["space"], parent is not None)
    return CompletedSpec(
        frozen, _warnings(spec), spec.train.devices, model_spec, overrides and _of_the_model(overrides)
    )


def _of_the_model(spec: Json) -> Json:
    """Without the sections that only say how one job goes about making it."""
    return {key: value for key, value in spec.items() if key not in ("distill", "sweep")}


def _warnings(spec: Spec) -> list[str]:
    warnings = []
    if spec.preset == "tiny":
        warnings.append("The tiny preset is for tests and for trying the API. Use fast for a model to ship.")
    elif spec.model.weights is None and spec.model.frozen:
        warnings.append("The backbone is random and frozen, so it learns nothing. Set model.frozen to false.")
    if spec.preset == "accurate":
        warnings.append("The accurate preset is meant for a GPU. On a CPU it can take many hours.")
    return warnings
