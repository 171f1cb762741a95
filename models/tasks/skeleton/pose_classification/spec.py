from typing import Annotated, Literal

from pydantic import Field

from models.core import spec
from models.core.contract import Json
from models.tasks.classification.spec import TrainSpec

Layout = Literal["nvidia", "openpose", "human3.6m", "ntu-rgb+d", "ntu_edge", "coco"]
Joint = Annotated[int, Field(ge=0, lt=1024)]


class Graph(spec.Section):
    edges: list[tuple[Joint, Joint]] = Field(max_length=4096)
    """The bones, as pairs of joints counted from 0."""
    center: Joint = 0
    """The joint that distances and positions are measured from."""


class ModelSpec(spec.ModelSpec):
    backbone: Literal["stgcn"] = "stgcn"
    weights: None = None
    """There are no pretrained weights."""
    frozen: Literal[False] = False
    graph: Layout | Graph | None = None
    """A named skeleton or your own. Null takes the dataset's skeleton.json, or the one layout with as many joints."""
    strategy: Literal["spatial", "distance", "uniform"] = "spatial"
    """ST-GCN's partition of a joint's neighbours: by distance from the centre, apart from the joint, or none."""
    widths: list[Annotated[int, Field(ge=4, le=1024)]] = Field(
        [64] * 4 + [128] * 3 + [256] * 3, min_length=1, max_length=32
    )
    """Each block's channels. A block that is wider than the one before halves the frames."""
    temporal_kernel: Literal[3, 5, 7, 9, 11, 13, 15] = 9
    edge_importance: bool = True
    """Whether each block learns a weight for each bone."""
    dropout: float = Field(0.0, ge=0, lt=1)
    centred: bool = True
    """Measure positions from where the centre joint is first seen, so that it doesn't matter where a person stands."""
    derived: bool = True
    """Also give the first block each joint's bone vector and its motion between frames."""


class AugmentSpec(spec.Section):
    min_length: float = Field(0.8, ge=0.1, le=1)
    """A random part of the sequence keeps at least this share of its frames."""
    rotate: float = Field(10, ge=0, le=180)
    """Degrees in the x-y plane. The turn, scale and shift drift from one random value to another over the sequence."""
    scale: float = Field(0.1, ge=0, le=0.9)
    shift: float = Field(0.1, ge=0, le=10)
    """As a share of the skeleton's size."""


class DataSpec(spec.DataSpec):
    frames: int | None = Field(None, ge=2, le=4096)
    """The network's input length. Null takes that of the longest training sequence, up to 300."""
    fit: Literal["resample", "pad"] = "resample"
    """How a sequence gets that length: stretched in time, or at its own speed, with zeros added or its ends cut."""
    people: int | None = Field(None, ge=1, le=16)
    """Null takes the most that a sequence has."""
    augment: AugmentSpec | None = Field(default_factory=AugmentSpec)
    """Null switches all augmentation off."""


class PoseTrainSpec(TrainSpec):
    head_epochs: Literal[0] = 0


class Spec(spec.Spec):
    model: ModelSpec = Field(default_factory=ModelSpec)
    data: DataSpec = Field(default_factory=DataSpec)
    train: PoseTrainSpec = Field(default_factory=PoseTrainSpec)


_QUICK: Json = {"epochs": 40, "min_steps": 500, "lr": 4e-3, "warmup": 0.1, "validate_every": 8}
PRESETS: dict[str, Json] = {
    "fast": {
        "model": {"widths": [32, 64, 64, 128], "temporal_kernel": 5},
        "data": {"frames": 32},
        "train": _QUICK,
    },
    "accurate": {
        "model": {"dropout": 0.25},
        "data": {"batch_size": 64},
        "train": {"epochs": 70, "min_steps": 2000, "optimizer": "sgd", "lr": 0.1, "weight_decay": 1e-4},
    },
    "edge": {
        "model": {"widths": [24, 48, 96], "temporal_kernel": 5},
        "data": {"frames": 24},
        "train": _QUICK,
    },
    "tiny": {
        "model": {"widths": [8, 16], "temporal_kernel": 3},
        "data": {"frames": 8, "batch_size": 8},
        "train": {"epochs": 4, "min_steps": 60, "lr": 1e-2},
    },
}

ON_GPU: Json = {"data": {"batch_size": 128}, "train": {"epochs": 80, "min_steps": 1000}}

MEGABYTES = {"fast": 0.74, "accurate": 12, "edge": 0.34, "tiny": 0.0084}
