"""Where a training spec's defaults come from: a preset, a teacher or a parent."""

from models.core.contract import Json
from models.core.errors import SpecError
from models.core.spec import FOR_SIMULATING_INT8
from models.core.task import PipelineInfo
from models.core.validation import merged, suggestion, validated, value_at

_GEOMETRY = ("resize", "tile")
_OF_THE_RECIPE = ("batch_size", "augment", "cached_views", "int8_features")
_MOST_IN_A_WHOLE_BATCH = 32
_FOR_EVERY_STUDENT = {"distill": {"features": 2.0}}
INT8_SCHEDULE: Json = {
    "epochs": 2,
    "min_steps": 200,
    "validate_every": 1,
    "optimizer": "adamw",
    "lr": 2e-5,
    "backbone_lr_scale": 1.0,
    "frozen_layers": 0.0,
    "weight_decay": 0.0,
    "schedule": "cosine",
    "warmup": 0.1,
    "clip_norm": 1.0,
    "ema": None,
}
"""Quantisation-aware fine-tuning only has to adapt a trained model, and its batch norms no longer steady it."""


def defaults_for(info: PipelineInfo, request: Json, teacher: Json | None, distilling: bool) -> Json:
    preset = _preset(info, request, "edge" if distilling else "auto")
    for_student = merged(_FOR_EVERY_STUDENT, info.distilling.get(preset, {})) if distilling else {}
    defaults = merged(merged(info.presets[preset], for_student), {"preset": preset, **exact_epochs(request)})
    return merged(defaults, geometry_of(teacher))


def geometry_of(teacher: Json | None) -> Json:
    """A teacher is shown its student's views, which must be cut as its own were."""
    return {"data": {key: teacher["data"][key] for key in _GEOMETRY if key in teacher["data"]}} if teacher else {}


def inherited(info: PipelineInfo, request: Json, parent: Json) -> Json:
    """What a request changes in its parent's spec. Another preset brings its way of training, but not its network."""
    changes: Json = {}
    # What `auto` brings is only known when the job starts.
    if (preset := _preset(info, request, parent["preset"])) not in (parent["preset"], "auto"):
        changes = way_of_training(info, info.presets[preset])
    if value_at(request, "train.quantisation_aware") is True:
        batch_size = min(merged(parent, changes)["data"]["batch_size"], _MOST_IN_A_WHOLE_BATCH)
        gentle = {"train": INT8_SCHEDULE} | ({"data": {"batch_size": batch_size}} if parent["model"]["frozen"] else {})
        changes = merged(merged(changes, gentle), FOR_SIMULATING_INT8)
    model, usual = request.get("model"), info.spec().model
    for key in usual.fixed:
        kept = parent["model"].get(key, getattr(usual, key))
        if isinstance(model, dict) and model.get(key, kept) != kept:
            fault = f"The parent's is {kept}, and its weights are the start."
            raise SpecError(
                [(f"spec.model.{key}", f"{fault} Leave it out, or use distill, or train without a parent.")]
            )
    return merged(merged(changes, exact_epochs(request)), request)


def way_of_training(info: PipelineInfo, preset: Json) -> Json:
    """The part of a preset that leaves the network as it is."""
    values = validated(info.spec, preset, "spec").model_dump(mode="json")
    data = {key: value for key, value in values["data"].items() if key in _OF_THE_RECIPE}
    return {"model": {"frozen": values["model"]["frozen"]}, "data": data, "train": values["train"]}


def after_pruning(spec: Json) -> Json:
    """What changes in a spec once its model is pruned: a backbone that has lost channels must learn again, gently."""
    if not spec["model"]["frozen"]:
        return {"train": {"head_epochs": 0, "frozen_layers": 0.0}}
    return {
        "model": {"frozen": False},
        "data": {"batch_size": min(spec["data"]["batch_size"], _MOST_IN_A_WHOLE_BATCH)},
        "train": {"lr": spec["train"]["lr"] / 2, "backbone_lr_scale": 0.05, "clip_norm": 1.0, "head_epochs": 0},
    }


def after_fine_tuning_for_int8(parent: Json) -> Json:
    """What a fine-tuned model keeps of its parent's spec, so that a later `train` gets the usual schedule."""
    train = parent["train"] | {"quantisation_aware": False}  # An older model's spec lacks the key.
    return {"model": {"frozen": parent["model"]["frozen"]}, "train": train}


def _preset(info: PipelineInfo, request: Json, default: str) -> str:
    preset = request.get("preset", default)
    if not isinstance(preset, str) or preset not in info.presets:
        raise SpecError([("spec.preset", f"Unknown preset. {suggestion(str(preset), info.presets)}")])
    return preset


def exact_epochs(request: Json) -> Json:
    asked = isinstance(request.get("train"), dict) and "epochs" in request["train"]
    return {"train": {"min_steps": 0}} if asked else {}
