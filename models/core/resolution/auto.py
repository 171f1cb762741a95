"""What the `auto` preset becomes when its job first starts. On a CPU that is `fast`."""

from dataclasses import dataclass

from models.core.contract import Json
from models.core.errors import JobError, SpecError
from models.core.resolution.training import way_of_training
from models.core.spec import Spec
from models.core.task import PipelineInfo
from models.core.validation import merged, validated, value_at

_HEAD_SLOWS_BY = 4
"""The head is trained already when the backbone joins in."""
_BACKBONE_LR = {True: 2e-5, False: 3e-4}
"""By whether it is a plain vision transformer, which forgets its pretraining at a rate that suits convolutions."""


@dataclass(frozen=True)
class Choice:
    spec: Json
    """In place of the submitted one."""
    overrides: Json
    """What to lay over a parent's spec."""
    to_fit: bool = False
    """Whether the batch and the length are still to be fitted to the GPU and the dataset."""


def choose(
    info: PipelineInfo, submitted: Json, asked: Json, parent: Spec | None, has_gpu: bool, is_transformer: bool
) -> Choice:
    """`asked` is what the request itself set. Any other preset stays as it was submitted."""
    if parent and asked.get("preset") != "auto":
        # A child keeps what was chosen for its parent. Only the length starts again from the preset's.
        if parent.preset == "auto" and parent.train.min_steps and "preset" not in asked:
            length = {"epochs": info.on_gpu["train"]["epochs"], "validate_every": parent.train.validate_every}
            return Choice(merged(submitted, {"train": length}), asked, to_fit=has_gpu)
        return Choice(submitted, asked)
    if submitted["preset"] != "auto":
        return Choice(submitted, asked)
    whole = has_gpu and value_at(asked, "model.frozen") is not True
    preset, name = (_on_gpu(info, asked, is_transformer), "auto") if whole else (info.presets["fast"], "fast")
    try:
        spec = validated(info.spec, merged(preset, asked), "spec").model_dump(mode="json") if whole else submitted
    except SpecError as error:
        raise JobError("invalid_spec", f"The spec doesn't go with what auto chooses on a GPU. {error}") from None
    way = way_of_training(info, preset)
    del way["train"]["devices"], way["train"]["nodes"]  # The job has its slots already, as many as its parent had.
    overrides = merged(way, asked)
    return Choice(spec | {"preset": name}, overrides | {"preset": name}, to_fit=whole)


def _on_gpu(info: PipelineInfo, asked: Json, is_transformer: bool) -> Json:
    """The defaults for a request that `asked` for these settings: `fast`'s network, with all of it trained.

    Where `fast` trains a head on a frozen backbone, that comes first. Its result then stands unless fine-tuning
    scores higher on val, so a GPU doesn't give a worse model than a laptop.
    """
    fast = validated(info.spec, info.presets["fast"], "spec").model_dump(mode="json")
    defaults, train = merged(fast, info.on_gpu), fast["train"]
    if not fast["model"]["frozen"]:
        return defaults
    lr = train["lr"] / _HEAD_SLOWS_BY
    whole: Json = {"lr": lr}
    if asked.get("model", {}).get("weights", fast["model"]["weights"]):
        whole |= {
            "backbone_lr_scale": min(1.0, _BACKBONE_LR[is_transformer] / lr),
            "head_epochs": train["epochs"],
            "head_lr": train["lr"],
            "head_batch_size": fast["data"]["batch_size"],
        }
    return merged(defaults, {"model": {"frozen": False}, "train": whole})
