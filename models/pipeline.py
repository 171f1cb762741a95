"""The record that describes a pipeline, and the parts that it names.

The loop, the scorer and the exporter use only what is here. `Examples`, `Evaluator`, `Presenter` and `Signature`
belong to a task, so pipelines of one task share them and differ in their `Network`.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, Self

import numpy as np
from PIL import Image
from torch import Tensor, nn

from models.augmentation.collation import Parts
from models.augmentation.draws import Pane, Recipe
from models.augmentation.warp import Warp
from models.card import ModelCard
from models.catalogue import PIPELINES
from models.contract import Json, Metrics
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.data.pixels import stretch
from models.job_specs import Distilling
from models.nets.weights import WeightSource

Tensors = dict[str, Tensor]
Arrays = dict[str, np.ndarray]


class Network(nn.Module, ABC):
    """inputs -> `encode` -> features -> `head` -> continuous tensors -> `decode` -> the ONNX outputs.

    Every tensor has the batch as its first axis. All that must be restored is in the state dict, and all randomness
    comes from torch's default generator, which the loop seeds on each step.
    """

    backbone: nn.Module
    """All that `encode` uses. When it is frozen, `encode` runs once for each view and the features are cached."""

    def encode(self, inputs: Tensors) -> Tensors:
        """By default, an image backbone's outputs under the names "0", "1", ..., finest first."""
        return {str(level): output for level, output in enumerate(self.backbone(inputs["images"]))}

    @abstractmethod
    def head(self, features: Tensors) -> Tensors:
        """Tensors from before any argmax, top-K or NMS. An export must match them within a tolerance."""

    @abstractmethod
    def decode(self, raw: Tensors) -> Tensors:
        """The final outputs."""

    @abstractmethod
    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        """Named and weighted scalars, each a mean over the batch. The loop minimises their sum.

        It starts from the features since some heads need the targets, as denoising and teacher forcing do. Like
        `encode`, it works on the whole batch and never needs a value on the host, which would leave a GPU idle.
        """

    def calibrate(self, features: Iterable[Tensors]) -> None:
        """See batches of training features once, before a head starts training on a frozen backbone."""

    def lr_scale(self, parameter: str) -> float:
        """A parameter's learning rate, as a multiple of that of its part of the network."""
        return 1.0

    def forward(self, inputs: Tensors) -> Tensors:
        return self.decode(self.head(self.encode(inputs)))


class Examples(ABC):
    """Turns samples into tensors. A view says which part of a sample: a tile, the crop around a box, a clip.

    Predictions use `inputs`, which resizes as a bundle's predict.py does. Training has a half on the host, `source` and
    `label`, and a half on the device, `augmented` and `targets`, which works on a whole batch. All of them depend on
    nothing but the sample and the view, which is what makes resuming exact and features cacheable.
    """

    on_host: tuple[str, ...] = ()
    """The arrays of `label` that stay on the CPU."""

    def __init__(self, card: ModelCard, dataset: Dataset) -> None:
        self.card = card
        self.dataset = dataset
        self.stretch = stretch
        """How images are resized. An export replaces it, to see what another library's filter costs."""

    @abstractmethod
    def views(self, sample: Sample) -> list[Any]:
        """The views that a prediction is made from. Usually there is one; sliding windows make several."""

    @abstractmethod
    def inputs(self, sample: Sample, view: Any) -> Arrays:
        """The ONNX inputs, without the batch axis and of one shape for all samples. uint8 is later cast to float."""

    @abstractmethod
    def input_key(self, sample: Sample, view: Any) -> str:
        """Text that covers everything that `inputs` and `source` depend on."""

    @abstractmethod
    def source(self, pane: Pane) -> Parts:
        """What a view's inputs are made from: lists of pictures, and arrays of one shape for all samples."""

    @abstractmethod
    def augmented(self, batch: Warp) -> Tensors:
        """The inputs of a training batch."""

    @abstractmethod
    def label(self, pane: Pane) -> Parts:
        """What a view's targets are made from: scalars, lists of pictures, and tables with a row for each object.

        Tables are padded, and the batch gains `valid`, which marks their real rows. It always gains `labelled`.
        """

    def targets(self, batch: Warp) -> Tensors:
        """What `Network.losses` gets."""
        return batch.labels

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.of(self.card.spec.data.augment)

    def pick(self, sample: Sample, rng: np.random.Generator) -> Any:
        """The view that one training step augments."""
        return self.views(sample)[0]

    def coverage(self, sample: Sample) -> Iterable[Any]:
        """Views that between them need every picture that one from `pick` may need."""
        return [self.pick(sample, np.random.default_rng(0))]

    def favoured(self, sample: Sample) -> list[Any]:
        """The unaugmented views that training on cached features draws from."""
        return self.views(sample)

    def visits(self, sample: Sample) -> int:
        """How often a sample comes up in an epoch."""
        return 1

    def cautions(self) -> dict[str, str]:
        """By code, warnings about what the resolved settings will do to the training data."""
        return {}

    def merge(self, sample: Sample, views: list[Any], outputs: list[Arrays]) -> Arrays:
        """A sample's prediction in its own coordinates, from the final outputs (no batch axis) of its `views`."""
        return outputs[0]

    def references(self) -> list[Sample]:
        """Samples that the others are compared with, such as a gallery. Every pass predicts them first."""
        return []

    def refer(self, outputs: Iterable[Arrays]) -> None:
        """Take the final outputs for the one view of each of `references`, for `merge` to use in this pass."""
        raise NotImplementedError

    def kept(self) -> Json:
        """What the model keeps of the references from the latest pass, in its card's `details`."""
        return {}

    def demonstrate(self, sample: Sample, folder: str) -> tuple[dict[str, Path | bytes], list[str]]:
        """The files that a bundle needs to show a sample, by their names under `folder`, and predict.py's arguments."""
        name = f"{folder}/sample{PurePosixPath(sample.key).suffix.lower()}"
        return {name: self.dataset.path(sample.main)}, [name]

    def edge_cases(self, sample: Sample) -> dict[str, Arrays]:
        """Named inputs that a dataset seldom has, such as an empty one. An export must match on them too."""
        return {}

    def epoch_order(self, samples: list[Sample], batch_size: int, rng: np.random.Generator) -> np.ndarray:
        """Indices into `samples` for one epoch. They are cut into equal steps, and neighbours share a batch."""
        return rng.permutation(len(samples))


@dataclass
class Scores:
    metrics: Metrics
    details: Json = field(default_factory=dict)
    """For report.json: `per_class`, keyed by class name, and whatever else the task has."""
    thresholds: dict[str, float] = field(default_factory=dict)


class Evaluator(ABC):
    """Scores merged predictions, whether PyTorch or onnxruntime made them. It keeps little for each sample."""

    tallies: tuple[str, ...]
    """The attributes that `update` adds to: numbers, arrays, lists, counters, and dictionaries of lists."""
    class_means: tuple[str, ...] = ()
    """The metrics that are plain means over the classes."""

    def __init__(self, card: ModelCard, dataset: Dataset) -> None:
        self.card = card
        self.dataset = dataset

    @abstractmethod
    def update(self, sample: Sample, prediction: Arrays) -> float:
        """Count a labelled sample, and return how bad its prediction is: 0 for flawless, higher for worse."""

    @abstractmethod
    def compute(self) -> Scores:
        """Metrics that are undefined, as all are with no samples, are None."""

    def absorb(self, other: Self) -> None:
        """Also count the samples that `other` has, which is how they are drawn again for a bootstrap."""
        for name in self.tallies:
            mine, theirs = getattr(self, name), getattr(other, name)
            if isinstance(mine, Counter):
                mine.update(theirs)
            elif isinstance(mine, dict):
                for key, rows in theirs.items():
                    mine[key] += rows
            else:
                mine += theirs
                setattr(self, name, mine)

    def concerns(self, sample: Sample, classes: Collection[str]) -> bool:
        """Whether a sample counts when only these classes are compared. For metrics that are no `class_means`."""
        return True

    def comparable(self, classes: Collection[str] | None) -> Scores | None:
        """For `class_means`: the scores to compare with another model's on these classes, if not those of `compute`."""
        return None


class Presenter(ABC):
    """Shows merged predictions to people."""

    def __init__(self, card: ModelCard, dataset: Dataset) -> None:
        self.card = card
        self.dataset = dataset

    @abstractmethod
    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        """The sample's line of predictions.jsonl, apart from its `file` and `split`."""

    @abstractmethod
    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        """The prediction as an RGB picture; `with_label` also shows the truth."""

    def attachments(self, sample: Sample, prediction: Arrays) -> dict[str, bytes]:
        """PNG files too large for a JSON line, by archive: {"masks": ...} goes into masks.zip as <key>.png."""
        return {}

    def documents(self) -> dict[str, Json]:
        """JSON artifacts that cover all the samples that were described, by file name."""
        return {}


class Teaching(ABC):
    """How a trained model of a task teaches another. The student's classes begin with the teacher's."""

    def __init__(self, teacher: ModelCard, student: ModelCard, settings: Distilling) -> None:
        self.teacher = teacher
        self.student = student
        self.settings = settings

    @abstractmethod
    def lessons(self, teacher: Network, raw: Tensors) -> Tensors:
        """What the student should learn of each sample, from the teacher's `head`."""

    @abstractmethod
    def losses(self, student: Network, features: Tensors, lessons: Tensors, targets: Tensors) -> Tensors:
        """In place of `Network.losses`. The targets' `labelled` says which samples have any."""


@dataclass(frozen=True)
class Agreement:
    """How many of the things that one runtime predicted were also predicted by the other."""

    matched: int
    total: int


def elementwise(expected: Arrays, actual: Arrays) -> Agreement:
    close = [np.isclose(actual[name], values, rtol=0, atol=1e-3) for name, values in expected.items()]
    return Agreement(sum(int(flags.sum()) for flags in close), sum(flags.size for flags in close))


@dataclass(frozen=True)
class Signature:
    """The ONNX file's interface."""

    inputs: dict[str, str]
    outputs: dict[str, str]
    """Tensor names, in order, with what each means. Shapes and types are read from the network."""
    preprocess: Json
    script: tuple[str, ...]
    """The modules whose source makes up predict.py. They import only the standard library, NumPy, an input decoder
    and names from each other. The last defines `predict(path, run, meta)`: see `models.export.script_main`."""
    match: Callable[[Arrays, Arrays], Agreement] = elementwise
    """Compares one sample's final outputs from PyTorch with those from onnxruntime."""
    min_agreement: float = 1.0
    """Below 1 only where near ties may fall either way, as in an argmax or NMS."""
    continuous: tuple[str, ...] | None = None
    """The tensors of `Network.head` that are compared, if some depend on a top-K inside it. None compares all."""


@dataclass(frozen=True)
class Pipeline:
    resolve: Callable[[ModelCard, Dataset], ModelCard]
    """Fills in what depends on the data, and raises JobError for data that can't work. It must be deterministic."""
    network: Callable[[ModelCard, WeightSource | None], Network]
    """Gets no weight source when stored weights are about to be loaded."""
    examples: Callable[[ModelCard, Dataset], Examples]
    evaluator: Callable[[ModelCard, Dataset], Evaluator]
    presenter: Callable[[ModelCard, Dataset], Presenter]
    signature: Callable[[ModelCard], Signature]
    teaching: Callable[[ModelCard, ModelCard, Distilling], Teaching] | None = None


def load_pipeline(name: str) -> Pipeline:
    return pkgutil.resolve_name(PIPELINES[name].implementation)
