"""The targets, loss and pictures of a classifier. A sample's label is {"class": name}."""

from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch.nn import functional as F

from models.core.config import ModelConfig
from models.core.contract import Json
from models.core.errors import JobError
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane
from models.data.augmentation.warp import Warp
from models.data.dataset import Arrays, Dataset
from models.data.drawing import captioned
from models.data.manifest import Sample
from models.data.task_dataset import TaskDataset
from models.data.visualizer import Visualizer
from models.pipeline import Network
from models.tasks.classification.ranking import ranked

PROBS_OUTPUT = {"probs": "The probability of each of `classes`, as [batch, classes]."}


def need_two_classes(dataset: Dataset) -> None:
    present = {sample.label["class"] for sample in dataset.split("train")}
    if len(present) < 2:
        message = f"Training needs at least two classes, but the train split has only '{present.pop()}'. Add another."
        raise JobError("too_few_classes", message)


class ClassLabelDataset(TaskDataset):
    @cached_property
    def _index(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.config.classes)}

    def label(self, pane: Pane) -> Parts:
        label = pane.sample.label
        return {"label": np.array(self._index[label["class"]] if label else -1)}

    def targets(self, batch: Warp) -> Tensors:
        """`classes` [N,C] is the share of each class. What an unlabelled sample adds to a row is left out."""
        labels = batch.labels["label"]
        classes = labels[:, None] == torch.arange(len(self._index), device=labels.device)
        return {"classes": batch.mixed(classes.float()), "labelled": batch.labels["labelled"]}


class Softmax(Network):
    """A network whose head gives `logits`."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.label_smoothing = config.spec.train.label_smoothing

    def decode(self, raw: Tensors) -> Tensors:
        return {"probs": raw["logits"].float().softmax(1)}

    def losses(self, features: Tensors, targets: Tensors) -> Tensors:
        logits = self.head(features)["logits"].float()
        return {"cross_entropy": F.cross_entropy(logits, targets["classes"], label_smoothing=self.label_smoothing)}


class ClassVisualizer(Visualizer):
    def picture(self, sample: Sample) -> Image.Image:
        return self.dataset.picture(sample)

    def describe(self, sample: Sample, prediction: Arrays) -> Json:
        truth = {"label": sample.label["class"]} if sample.label else {}
        return ranked(prediction["probs"], self.config.classes) | truth

    def draw(self, sample: Sample, prediction: Arrays, with_label: bool) -> Image.Image:
        answer = ranked(prediction["probs"], self.config.classes)
        lines = [f"predicted: {answer['class']} ({answer['score']:.2f})"]
        if with_label:
            lines.append(f"labelled: {sample.label['class']}")
        return captioned(self.picture(sample), lines)
