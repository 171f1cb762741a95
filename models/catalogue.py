"""Every pipeline's spec and presets, and the name of its implementation. Nothing here imports torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

from pydantic import Field, create_model

from models.contract import Json
from models.errors import SpecError
from models.job_specs import Distilling, EvaluateSpec, ExportSpec, InferSpec, PruneSpec, Sweeping
from models.pipelines.action_recognition import spec as video
from models.pipelines.classification import spec as classification
from models.pipelines.deformable_detr import spec as deformable_detr
from models.pipelines.dino import spec as dino
from models.pipelines.fcos import spec as fcos
from models.pipelines.mal import spec as mal
from models.pipelines.ml_recog import spec as ml_recog
from models.pipelines.ocdnet import spec as ocdnet
from models.pipelines.ocrnet import spec as ocrnet
from models.pipelines.optical_inspection import spec as optical
from models.pipelines.pointpillars import spec as pointpillars
from models.pipelines.pose_classification import spec as pose
from models.pipelines.re_identification import spec as reid
from models.pipelines.segformer import spec as segformer
from models.spec import Section, Spec
from models.tasks import TASKS
from models.validation import suggestion

MODEL_ACTIONS = ("train", "evaluate", "infer", "export", "prune", "distill", "sweep")
ACTIONS = (*MODEL_ACTIONS, "convert")
_PRUNED = ("classification", "fcos", "ocdnet", "ocrnet", "pointpillars")
_DISTILLED = ("classification", "fcos", "dino", "deformable_detr", "segformer")


@dataclass(frozen=True)
class Entry:
    name: str
    task: str
    summary: str
    settings: ModuleType
    """Its spec.py."""
    own_metrics: tuple[str, ...] = ()
    """Where they are not those of the task."""

    @property
    def spec(self) -> type[Spec]:
        return self.settings.Spec

    @property
    def presets(self) -> Mapping[str, Json]:
        """Until a job starts on a GPU, `auto` has the values of `fast`."""
        return {"auto": self.settings.PRESETS["fast"], **self.settings.PRESETS}

    @property
    def on_gpu(self) -> Json:
        """What `auto` changes in `fast` on a GPU, beyond what `models.completion.auto` does for every pipeline."""
        return self.settings.ON_GPU

    @property
    def metrics(self) -> tuple[str, ...]:
        """The first is the primary one, where higher is better."""
        return self.own_metrics or TASKS[self.task].metrics

    @property
    def class_metrics(self) -> Mapping[str, str]:
        """The key in a report's `per_class` of each name that a gate may use for one class."""
        return {"miou": "iou", "iou": "iou"} if self.own_metrics else TASKS[self.task].class_metrics

    @property
    def implementation(self) -> str:
        return f"models.pipelines.{self.name}.pipeline:PIPELINE"

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(self.specs)

    @cached_property
    def specs(self) -> dict[str, type[Section]]:
        """By action."""
        specs: dict[str, type[Section]] = {"train": self.spec, "evaluate": EvaluateSpec, "infer": InferSpec}
        specs["export"] = ExportSpec
        if converter := TASKS[self.task].converter:
            specs["convert"] = converter.spec
        if self.name in _PRUNED:
            specs["prune"] = PruneSpec
        if self.name in _DISTILLED:
            specs["distill"] = self._with_section("distill", Distilling)
        return specs | {"sweep": self._with_section("sweep", Sweeping)}

    def _with_section(self, action: str, section: type[Section]) -> type[Section]:
        fields: Json = {action: (section, Field(default_factory=section))}
        return create_model(f"{action.title()}Spec", __base__=self.spec, **fields)

    def schema(self, action: str) -> Json:
        return self.specs[action].model_json_schema()


# The first pipeline of a task is its default.
_ENTRIES = (
    Entry("classification", "classification", "One label for each image.", classification),
    Entry("fcos", "detection", "Boxes from an anchor-free dense head.", fcos),
    Entry("dino", "detection", "Boxes from a transformer that refines proposals.", dino),
    Entry("deformable_detr", "detection", "Boxes from learned queries.", deformable_detr),
    Entry("mal", "detection", "A mask for each box, learnt from boxes.", mal, ("miou", "box_miou")),
    Entry("segformer", "segmentation", "A class for each pixel.", segformer),
    Entry("ocdnet", "text_detection", "A polygon around each word or line.", ocdnet),
    Entry("ocrnet", "text_recognition", "The text of a cropped word or line.", ocrnet),
    Entry("ml_recog", "retrieval", "The nearest references to an image.", ml_recog),
    Entry("re_identification", "re_identification", "The same identity in another camera.", reid),
    Entry("optical_inspection", "inspection", "Pass or fail, against a golden image.", optical),
    Entry("action_recognition", "video_classification", "One label for each video.", video),
    Entry("pose_classification", "skeleton", "One label for each sequence of skeletons.", pose),
    Entry("pointpillars", "lidar", "3D boxes in a point cloud.", pointpillars),
)
PIPELINES = {entry.name: entry for entry in _ENTRIES}


def choose_pipeline(task: str, name: str | None) -> Entry:
    """The pipeline that a request names, or the default one of its dataset's task."""
    fitting = [entry.name for entry in _ENTRIES if entry.task == task]
    if not fitting:
        raise SpecError([("pipeline", f"No pipeline trains on {task} datasets.")])
    if name is None or name in fitting:
        return PIPELINES[name or fitting[0]]
    fault = f"{name} needs a {PIPELINES[name].task} dataset, not {task}." if name in PIPELINES else "Unknown pipeline."
    raise SpecError([("pipeline", f"{fault} {suggestion(name, fitting)}")])
