"""What can be known at submission not to work: an export that its model can't give, a gate that can't be judged."""

from collections.abc import Iterator

from models.catalogue import Entry
from models.contract import Json
from models.errors import SpecError
from models.job_specs import FP8_OPSET, HIGHEST_OPSET, EvaluateSpec, ExportSpec
from models.validation import suggestion

_ATTENTION = 14, "attention"
_GRID_SAMPLE = 16, "GridSample"
_OF_PIPELINES = {
    "fcos": (15, "its NMS"),
    "dino": _GRID_SAMPLE,
    "deformable_detr": _GRID_SAMPLE,
    "pointpillars": (18, "pooling points by their maximum"),
}
_OF_PRECISIONS = {"fp16": (17, "layer normalisation that doesn't overflow fp16"), "fp8": (FP8_OPSET, "fp8")}
_WITHOUT_TAO_LAYOUT = ("fcos", "mal")


def check_export(entry: Entry, spec: ExportSpec, parent: Json | None) -> None:
    if problems := [(f"spec.{key}", fix) for key, fix in _export_faults(entry, spec, (parent or {}).get("model", {}))]:
        raise SpecError(problems)


def least_opset(entry: Entry, precision: str, model: Json) -> tuple[int, str]:
    """With what needs it."""
    needs = [_ATTENTION, _OF_PIPELINES.get(entry.name), _OF_PRECISIONS.get(precision)]
    needs.append(_GRID_SAMPLE if model.get("rectifier") or model.get("deformable") else None)
    return max(need for need in needs if need)


def _export_faults(entry: Entry, spec: ExportSpec, model: Json) -> Iterator[tuple[str, str]]:
    least, why = least_opset(entry, spec.precision, model)
    if spec.opset is not None and spec.opset < least:
        yield "opset", f"This export needs opset {least}, for {why}. Give one from {least} to {HIGHEST_OPSET}."
    if spec.probabilities and (entry.task != "segmentation" or not spec.postprocess):
        yield "probabilities", "Only a segmenter has this choice, and only with postprocess. Leave it out."
    if spec.input_size and entry.task in ("skeleton", "lidar"):
        yield "input_size", f"{entry.name} takes no image. Leave it out."
    writes = model.get("decoder") == "attention"
    if writes and not spec.postprocess:
        yield "postprocess", "An attention decoder reads its own choices, so they can't be left out of the graph."
    if spec.layout != "tao":
        return
    if entry.name in _WITHOUT_TAO_LAYOUT or writes:
        yield "layout", f"TAO exports no {'attention decoder' if writes else entry.name}. Leave the layout out."
    if spec.probabilities or not spec.postprocess:
        yield "layout", "TAO's layout fixes the outputs. Leave out postprocess and probabilities."


def check_gates(entry: Entry, spec: EvaluateSpec) -> None:
    for index, gate in enumerate(spec.gates):
        known = entry.metrics if gate.name is None else tuple(entry.class_metrics)
        if gate.metric not in known:
            fault = f"{entry.name} has no such metric{'' if gate.name is None else ' for a class'}."
            raise SpecError([(f"spec.gates.{index}.metric", f"{fault} {suggestion(gate.metric, known)}")])
        if gate.max_drop is not None and spec.baseline_id is None:
            raise SpecError([(f"spec.gates.{index}.max_drop", "A drop is from a baseline. Give spec.baseline_id.")])
