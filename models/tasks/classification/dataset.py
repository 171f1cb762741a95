"""The targets of a classifier. A sample's label is {"class": name}."""

import numpy as np
import torch

from models.core.errors import JobError
from models.core.tensors import Tensors
from models.data.augmentation.collation import Parts
from models.data.augmentation.draws import Pane
from models.data.augmentation.patches import Patch
from models.data.augmentation.warp import Warp
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.data.task_dataset import TaskDataset
from models.data.views import ImageDataset


def need_two_classes(dataset: Dataset) -> None:
    present = {sample.label["class"] for sample in dataset.split("train")}
    if len(present) < 2:
        message = f"Training needs at least two classes, but the train split has only '{present.pop()}'. Add another."
        raise JobError("too_few_classes", message)


class ClassLabelDataset(TaskDataset):
    def label(self, pane: Pane) -> Parts:
        label = pane.sample.label
        return {"label": np.array(self.config.class_index[label["class"]] if label else -1)}

    def targets(self, batch: Warp) -> Tensors:
        """`classes` [N,C] is one-hot, or a blend after mixup. An unlabelled sample contributes zeros."""
        labels = batch.labels["label"]
        classes = labels[:, None] == torch.arange(len(self.config.classes), device=labels.device)
        return {"classes": batch.mixed(classes.float()), "labelled": batch.labels["labelled"]}


class ClassificationDataset(ClassLabelDataset, ImageDataset):
    """Images, each with its class."""

    def patches(self, sample: Sample) -> list[Patch]:
        return [Patch(sample.label["class"], self.dataset.picture(sample))]
