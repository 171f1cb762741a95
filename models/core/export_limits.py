"""The exports that a pipeline can give, so that the others are refused when they are submitted."""

from collections.abc import Iterator
from dataclasses import dataclass

from models.core.contract import Json
from models.core.job_specs import FP8_OPSET, HIGHEST_OPSET, ExportSpec
from models.core.targets import TARGETS

Opset = tuple[int, str]
"""The lowest ONNX opset that will do, and what needs it."""
GRID_SAMPLE = 16, "GridSample"
NO_FRAMES_WITH_TILES = "A graph can't cut this model's tiles. Leave out frames, or train with a null data.tile."
_ATTENTION = 14, "attention"
_OF_PRECISIONS = {"fp16": (17, "layer normalisation that doesn't overflow fp16"), "fp8": (FP8_OPSET, "fp8")}


@dataclass(frozen=True)
class ExportLimits:
    """In its methods, `model` is the model section of the trained model's spec, or empty if that isn't known yet."""

    opset: Opset = _ATTENTION
    grid_sample_with: str | None = None
    """A setting of the model which, when it is on, adds a GridSample to the graph."""
    takes_images: bool = True
    probabilities: bool = False
    """Whether an export can add a map of probabilities to the outputs."""
    tao_layout: bool = False
    """Whether `models.tao.layouts` has the pipeline."""
    instead_of_frames: str | None = None
    """If its input is not a whole image, what it is, such as "clips". Its file then can't take frames."""
    opencv_lacks: str | None = None
    """What its graph needs, and OpenCV 4 doesn't have."""
    opencv_lacks_with: tuple[str, str] | None = None
    """A setting of the model and a value. If given, `opencv_lacks` holds only for a model that has this value."""

    def least_opset(self, precision: str, model: Json) -> Opset:
        samples_a_grid = self.grid_sample_with and model.get(self.grid_sample_with)
        needs = [self.opset, _OF_PRECISIONS.get(precision), GRID_SAMPLE if samples_a_grid else None]
        return max(need for need in needs if need)

    def faults(self, pipeline: str, spec: ExportSpec, model: Json) -> Iterator[tuple[str, str]]:
        """Each field of the spec that can't work, with the fix."""
        least, why = self.least_opset(spec.precision, model)
        if spec.opset is not None and spec.opset < least:
            yield "opset", f"This export needs opset {least}, for {why}. Give one from {least} to {HIGHEST_OPSET}."
        if spec.probabilities and not (self.probabilities and spec.postprocess):
            yield "probabilities", "Only a segmenter has this choice, and only with postprocess. Leave it out."
        if spec.input_size and not self.takes_images:
            yield "input_size", f"{pipeline} takes no image. Leave it out."
        if spec.layout == "tao" and not self.tao_layout:
            yield "layout", f"TAO exports no {pipeline}. Leave the layout out."
        if spec.layout == "tao" and (spec.probabilities or not spec.postprocess):
            yield "layout", "TAO's layout fixes the outputs. Leave out postprocess and probabilities."
        if spec.precision == "fp8" and spec.target in ("openvino", "opencv"):
            yield "precision", f"{TARGETS[spec.target].title} doesn't compute in fp8. Use int8 or fp16."
        if spec.target == "opencv":
            yield from self._opencv_faults(pipeline, spec, model)

    def frames_fault(self, pipeline: str, spec: ExportSpec, data: Json) -> str | None:
        """Why the file can't take frames, with the fix. `data` is that section of the trained model's spec."""
        if not self.takes_images or self.instead_of_frames:
            return f"{pipeline} takes {self.instead_of_frames or 'no image'}. Leave out frames."
        if data.get("tile") not in (None, "auto"):
            return NO_FRAMES_WITH_TILES
        if spec.layout == "tao":
            return "TAO's layout fixes the inputs. Leave out frames, or the layout."
        if spec.target == "opencv":
            return "OpenCV 4 loads only fixed shapes. Leave out frames, and resize with cv2.dnn.blobFromImage."
        return None

    def _opencv_faults(self, pipeline: str, spec: ExportSpec, model: Json) -> Iterator[tuple[str, str]]:
        setting, value = self.opencv_lacks_with or ("", "")
        if self.opencv_lacks and (not setting or model.get(setting) == value):
            fix = f"Train with another model.{setting}, or choose" if setting else "Choose"
            fault = f"OpenCV 4 has no {self.opencv_lacks}, which this {pipeline} model needs."
            yield "target", f"{fault} {fix} another target."
        if self.grid_sample_with and model.get(self.grid_sample_with):
            fix = f"Train without model.{self.grid_sample_with}, or choose another target."
            yield "target", f"OpenCV 4 has no GridSample, which this {pipeline} model needs. {fix}"
        if spec.layout == "tao":
            yield "layout", "TAO's layout is for DeepStream and Triton, and not for OpenCV. Leave the layout out."
