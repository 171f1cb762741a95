"""A sweep's search space: its default, and the check that every value in it can be trained with."""

from models.core.contract import Json
from models.core.errors import SpecError
from models.core.job_specs import Dimension
from models.core.resolution.training import INT8_SCHEDULE
from models.core.task import PipelineInfo
from models.core.validation import merged, nested, validated, value_at

_FIXED = ("preset", "train.devices", "train.nodes", "train.quantisation_aware")
_OF_THE_PARENT = {"model", "model.backbone", "model.weights"}


def complete_space(info: PipelineInfo, base: Json, space: Json | None, has_parent: bool) -> Json:
    if space is None:
        # Around the preset's rate, not the request's, which may be the very thing that is wrong.
        usual = validated(info.spec, info.presets[base["preset"]], "spec").train.lr
        if base["train"]["quantisation_aware"]:
            usual = INT8_SCHEDULE["lr"]
        ranges = {"train.lr": (usual / 10, usual * 10), "train.weight_decay": (1e-4, 0.3)}
        space = {key: Dimension(low=low, high=high, log=True).model_dump() for key, (low, high) in ranges.items()}
    if has_parent and (keys := space.keys() & _OF_THE_PARENT):
        fault = "The parent's weights are the start. Sweep without a parent."
        raise SpecError([(f"spec.sweep.space.{min(keys)}", fault)])
    return {key: _checked(info, base, key, dimension) for key, dimension in space.items()}


def with_values(spec: Json, values: Json) -> Json:
    """A spec with a trial's values, which are by dotted key."""
    if "train.epochs" in values:
        values = {"train.min_steps": 0} | values
    for key, value in values.items():
        spec = merged(spec, nested(key, value))
    return spec


def _checked(info: PipelineInfo, base: Json, key: str, dimension: Json) -> Json:
    field = f"spec.sweep.space.{key}"
    if key in _FIXED:
        raise SpecError([(field, "This can't differ between trials. Run a sweep for each value.")])

    def fault(value: object) -> str | None:
        if isinstance(value, float) and value.is_integer():  # A range's ends are floats, which a size refuses.
            value = int(value)
        try:
            validated(info.spec, with_values(base, {key: value}), "spec")
        except SpecError as error:
            return error.problems[0][1].replace("'spec.", "'")  # A space's keys start inside the spec.
        return None

    for value in dimension["choices"] or (dimension["low"], dimension["high"]):
        if found := fault(value):
            raise SpecError([(field, found)])
    if dimension["choices"]:
        # As trials will hold them, so that the search knows them again: a size of 128 is [128, 128].
        specs = (validated(info.spec, with_values(base, {key: value}), "spec") for value in dimension["choices"])
        return dimension | {"choices": [value_at(spec.model_dump(mode="json"), key) for spec in specs]}
    low, high = dimension["low"], dimension["high"]
    integer = dimension["integer"] or fault(low + min(0.5, (high - low) / 2)) is not None
    if integer and (low % 1 or high % 1 or fault(low + 1)):
        raise SpecError([(field, "Not every whole number in this range is allowed. List the values as choices.")])
    return dimension | {"integer": integer}
