"""Every kind of dataset: its formats, its reader's options and its metrics. Nothing here imports torch."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, field_validator

from models.contract import Json
from models.errors import SpecError
from models.spec import Section
from models.validation import suggestion, validated


class DataOptions(Section):
    val_fraction: float = Field(0.2, gt=0, lt=1)
    """The share of the training samples that is set aside when the data brings no validation split."""
    skip_corrupt: bool = True
    """Whether a file that can't be decoded is skipped with a finding, or makes the dataset invalid."""
    group_by: str | None = Field(None, min_length=1, max_length=500)
    """A regular expression. Samples whose file names give the same match, or first group, share a split."""
    remove: list[Annotated[str, Field(min_length=1, max_length=4096)]] = Field([], max_length=100_000)
    """With `base_id`, the base's samples to leave out: their names, or patterns such as `train/cats/*`."""

    @field_validator("group_by")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"Not a regular expression ({error}). `^(lot\\d+)_` groups lot7_a.jpg by lot7") from None
        return pattern


class DetectionOptions(DataOptions):
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None = None
    """What a box's four numbers mean, if not what the format says: corner and size, two corners, or centre and size."""
    keep_negatives: bool = True
    """Whether images without objects are kept, as examples of background."""


_Byte = Annotated[int, Field(ge=0, le=255)]
_ClassName = Annotated[str, Field(pattern=r"\S", max_length=200)]


class SegmentationOptions(DataOptions):
    ignore_index: int | None = Field(None, ge=-1, le=65535)
    """A mask value whose pixels are neither learnt nor scored. Null ignores 255, unless the masks are binary."""
    classes: list[_ClassName] | None = Field(None, max_length=1000)
    """The names of the mask values 0, 1, 2 and so on, in place of a classes.txt."""
    colour_map: dict[_ClassName, tuple[_Byte, _Byte, _Byte]] | None = Field(None, max_length=1000)
    """For colour masks, each class's [red, green, blue], in place of a labelmap.txt."""
    binary: bool | None = None
    """Whether grey masks have two classes, below 128 and from 128 up. Null decides from their values."""


class TextDetectionOptions(DataOptions):
    ignore_tags: list[_ClassName] = Field(["###", "*"], max_length=100)
    """Transcripts that mark a region as neither text nor background, in training and in scoring."""
    polygons: bool | None = None
    """Whether numbers after a line's fourth corner are more corners, or its transcript. Null decides from the data."""


class IdentityOptions(DataOptions):
    protocol: Literal["cross_camera", "single_camera"] = "cross_camera"
    """Whether a query must be found in another camera, or a match from its own camera counts too."""


MOST_LIGHTS = 16


class InspectionOptions(DataOptions):
    lights: list[Annotated[str, Field(pattern=r"^[\w.@+-]{1,100}$")]] | None = Field(None, max_length=MOST_LIGHTS)
    """The lights in order, as the files' names end in them. Null finds them, and sorts them by name."""
    pass_labels: list[_ClassName] = Field(["PASS", "OK", "good"], min_length=1, max_length=100)
    """The labels of good parts, in any letter case. Every other label is a kind of defect."""


class SkeletonOptions(DataOptions):
    classes: list[_ClassName] | None = Field(None, max_length=10_000)
    """The names of the labels 0, 1, 2 and so on, in place of a classes.txt."""
    pose_type: Literal["3dbp", "25dbp", "2dbp"] = "3dbp"
    """Which poses of body-pose JSON are read: 3D, image positions with depth, or image positions alone."""
    focal_length: float = Field(1200, gt=0)
    """3D poses are measured from the pelvis and divided by this."""
    image_width: int = Field(1920, ge=1)
    image_height: int = Field(1080, ge=1)
    """Image positions are divided by the image's sides, and measured from its middle."""
    window: int = Field(100, ge=1, le=100_000)
    """The frames of each sequence that is cut from a person's track."""
    overlap: float = Field(0.5, ge=0, le=0.95)
    """The share of a window that the next one repeats."""
    min_frames: int = Field(10, ge=1, le=100_000)
    """Shorter sequences are left out."""


class LidarOptions(DataOptions):
    classes: list[_ClassName] | None = Field(None, min_length=1, max_length=100)
    """The classes to keep, in order. Null keeps all but DontCare."""
    camera_view: bool | None = None
    """Whether a model of KITTI data looks only where the camera does. Null does so if the labels lie there."""


class BoxConvertSpec(Section):
    format: Literal["coco", "voc", "yolo", "kitti"] = "coco"
    """The label format to write."""


class SkeletonConvertSpec(Section):
    frames: int | None = Field(None, ge=1, le=100_000)
    """The length that sequences are padded to. Null takes 300, or the longest if that is more."""


@dataclass(frozen=True)
class Converter:
    writer: str
    """A `models.actions.convert.Writer`, as module:name."""
    spec: type[Section]


@dataclass(frozen=True)
class Task:
    reader: str
    """A `models.data.scan.Reader`, as module:name."""
    formats: tuple[str, ...]
    metrics: tuple[str, ...]
    """The first is the primary one, where higher is better."""
    options: type[DataOptions] = DataOptions
    converter: Converter | None = None
    """What `convert` does with such a dataset."""

    @property
    def class_metrics(self) -> Mapping[str, str]:
        """The key in a report's `per_class` of each name that a gate may use for one class."""
        renamed, others = _BY_CLASS.get(self.metrics[0], ({}, self.metrics))
        return {key: key for key in (*renamed.values(), *others)} | renamed


LOWER_IS_BETTER = ("cer", "false_pass_rate", "false_fail_rate")
# By primary metric: the task's metrics that have another name for one class, and what else a class has.
_BY_CLASS: dict[str, tuple[dict[str, str], tuple[str, ...]]] = {
    "top1": ({"top1": "recall"}, ("precision", "f1")),
    "map": ({"map": "ap", "map50": "ap50"}, ("ap75", "precision", "recall")),
    "miou": ({"miou": "iou"}, ("precision", "recall")),
    "word_accuracy": ({}, ("precision", "recall")),
    "auc": ({}, ("recall",)),
}

TASKS = {
    "classification": Task("models.data.classification:read", ("folders", "list"), ("top1",)),
    "detection": Task(
        "models.data.detection:read",
        ("coco", "voc", "yolo", "kitti"),
        ("map", "map50"),
        DetectionOptions,
        Converter("models.data.detection.convert:write", BoxConvertSpec),
    ),
    "segmentation": Task("models.data.segmentation:read", ("masks", "voc", "roboflow"), ("miou",), SegmentationOptions),
    "text_detection": Task(
        "models.data.text_detection:read", ("icdar", "uber"), ("hmean", "precision", "recall"), TextDetectionOptions
    ),
    "text_recognition": Task("models.data.text_recognition:read", ("list", "lmdb"), ("word_accuracy", "cer")),
    "retrieval": Task(
        "models.data.matching.retrieval:read", ("folders",), ("precision_at_1", "map", "r_precision", "mrr")
    ),
    "re_identification": Task(
        "models.data.matching.identities:read",
        ("market1501", "folders"),
        ("rank1", "map", "rank5", "rank10"),
        IdentityOptions,
    ),
    "inspection": Task(
        "models.data.inspection:read",
        ("pairs", "tao"),
        ("auc", "false_pass_rate", "false_fail_rate"),
        InspectionOptions,
    ),
    "video_classification": Task("models.data.video:read", ("videos", "frames"), ("top1",)),
    "skeleton": Task(
        "models.data.skeleton:read",
        ("arrays", "body_pose"),
        ("top1",),
        SkeletonOptions,
        Converter("models.data.skeleton.convert:write", SkeletonConvertSpec),
    ),
    "lidar": Task("models.data.lidar:read", ("kitti", "tao"), ("ap_bev", "ap_3d"), LidarOptions),
}


def complete_options(task: str, format: str | None, options: Json) -> Json:
    """Check a dataset's task, format and options, and return the options with their defaults."""
    if task not in TASKS:
        raise SpecError([("task", f"Unknown task. {suggestion(task, TASKS)}")])
    if format is not None and format not in TASKS[task].formats:
        raise SpecError([("format", f"Not a format of {task}. {suggestion(format, TASKS[task].formats)}")])
    return validated(TASKS[task].options, options, "options").model_dump(mode="json")
