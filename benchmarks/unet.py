"""A segmentation-models-pytorch U-Net, the peer of benchmarks.segmentation."""

import os
import time
from itertools import count, islice

import numpy as np
import segmentation_models_pytorch as smp
import torch
from torch.nn import functional as F

from benchmarks.harness import weight_policy
from benchmarks.peers import Runner
from models.core.config import ModelConfig
from models.data.dataset import Dataset
from models.data.manifest import Sample
from models.data.views import typical_size
from models.nets.backbones import fit_size
from models.nets.backbones.base import Backbone
from models.nets.weights import WeightSource
from models.tasks import PIPELINES
from models.tasks.segmentation.dataset import SegmentationDataset
from models.tasks.segmentation.evaluator import MeanIoU
from models.tasks.segmentation.masks import IGNORED, class_map, stored_values
from models.tasks.segmentation.postprocess import nearest
from models.tasks.segmentation.segformer.spec import Spec

WEIGHTS = "timm/resnet18.a1_in1k"
BATCH, LR, LARGEST_SIDE = 4, 1e-3, 512


def unet(dataset: Dataset, seconds: float) -> Runner:
    """The library's usual recipe, with one cycle fitted to the time. Only training counts towards that time.

    It gets the same reader, split and evaluator as segformer.
    """
    torch.manual_seed(0)
    torch.set_num_threads(int(os.environ.get("TUNEYARD_THREADS") or len(os.sched_getaffinity(0))))
    native = np.array(typical_size(dataset))
    size = fit_size("resnet18", tuple(native * min(1, LARGEST_SIDE / native.max())), requested=False)
    config = ModelConfig(
        PIPELINES["segformer"], Spec(data={"image_size": size, "tile": None}), dataset.manifest.classes
    )
    task_dataset, evaluator = SegmentationDataset(config, dataset), MeanIoU(config, dataset)
    file = WeightSource(weight_policy()).file(WEIGHTS)
    body = smp.Unet(
        "tu-resnet18", encoder_weights=True, classes=len(config.classes), pretrained_cfg_overlay={"file": file}
    )
    network = Backbone(body).to(memory_format=torch.channels_last)
    took = train(network, task_dataset, seconds)
    network.eval()
    for sample in dataset.split("val"):
        views = task_dataset.views(sample)
        with torch.no_grad():
            mask = network(task_dataset.inputs(sample, views[0])["images"][None].float())[0].argmax(0).numpy()
        evaluator.update(sample, task_dataset.merge(sample, views, [{"mask": mask}]))
    name = f"segmentation-models-pytorch {smp.__version__} U-Net at {size[0]}x{size[1]}"
    return Runner(name, f"pretrained {WEIGHTS}", took, evaluator.compute().metrics)


def example(
    task_dataset: SegmentationDataset, sample: Sample, rng: np.random.Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """A whole image and its mask at the network's size, mirrored half of the time."""
    image = task_dataset.inputs(sample, task_dataset.views(sample)[0])["images"]
    indices = {name: index for index, name in enumerate(task_dataset.config.classes)}
    numbers = stored_values(task_dataset.dataset, sample)
    rows, columns = map(nearest, numbers.shape, image.shape[1:])
    mask = torch.from_numpy(class_map(numbers[rows][:, columns], sample.label, indices)).long()
    return (image.flip(-1), mask.flip(-1)) if rng.random() < 0.5 else (image, mask)


def train(network: torch.nn.Module, task_dataset: SegmentationDataset, seconds: float) -> float:
    samples, rng = task_dataset.dataset.split("train"), np.random.default_rng(0)
    order = (samples[index] for _ in count() for index in rng.permutation(len(samples)))
    optimiser = torch.optim.AdamW(network.parameters(), LR)
    dice = smp.losses.DiceLoss("multiclass", ignore_index=IGNORED)
    began = time.perf_counter()
    while (done := (time.perf_counter() - began) / seconds) < 1:
        optimiser.param_groups[0]["lr"] = LR * min(0.04 + 10 * done, (1 + np.cos(np.pi * done)) / 2)
        pairs = [example(task_dataset, sample, rng) for sample in islice(order, BATCH)]
        images, masks = map(torch.stack, zip(*pairs, strict=True))
        logits = network(images.to(torch.float32, memory_format=torch.channels_last)).contiguous()
        (F.cross_entropy(logits, masks, ignore_index=IGNORED) + dice(logits, masks)).backward()
        optimiser.step()
        optimiser.zero_grad()
    return time.perf_counter() - began
