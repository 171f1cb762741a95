"""Images a second of `fcos` on ResNet-50, beside torchvision's FCOS: python -m benchmarks.gpu_detector DATA

DATA holds bccd-coco. Both train every layer at the same size, batch size and precision, with five levels and a head
that is 256 wide and 4 deep. The service's figure includes its input path. torchvision's batches are already on the GPU.
"""

import json
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor
from torchvision.models.detection import fcos_resnet50_fpn

from benchmarks.datasets import trial_of, unpacked
from benchmarks.gpu import gpu_parser, gpu_verdicts, service_speed
from benchmarks.plain_loop import images_per_second
from benchmarks.targets import at_least
from models.actions.check import check_dataset
from models.data.images import load_rgb
from models.data.manifest import Sample
from models.data.pixels import stretch

MODEL = {"backbone": "resnet50", "width": 256, "depth": 4, "levels": 5}
"""The dimensions of torchvision's."""


def torchvision_speed(folder: Path, side: int, batch: int, steps: int, device: str) -> float:
    checked = check_dataset(folder, "detection")
    classes = checked.manifest.classes

    def example(sample: Sample) -> tuple[Tensor, dict[str, Tensor]]:
        pixels = stretch(load_rgb(checked.locate(sample.main.path)), side, side)
        objects, scale = sample.label["objects"], side / np.array([sample.main.width, sample.main.height] * 2)
        boxes = torch.tensor(np.array([item["box"] for item in objects]) * scale, dtype=torch.float32, device=device)
        labels = torch.tensor([classes.index(item["class"]) for item in objects], device=device)
        return torch.tensor(pixels, device=device) / 255, {"boxes": boxes, "labels": labels}

    samples = [sample for sample in checked.manifest.samples if sample.split == "train" and sample.label["objects"]]
    starts = range(0, len(samples) - batch + 1, batch)[:steps]
    batches = [tuple(map(list, zip(*map(example, samples[start : start + batch]), strict=True))) for start in starts]
    network = fcos_resnet50_fpn(weights_backbone=None, num_classes=len(classes), min_size=side, max_size=side)

    def loss(images: list[Tensor], targets: list[dict[str, Tensor]]) -> Tensor:
        return sum(network(images, targets).values())

    return images_per_second(network, loss, cycle(batches), steps, device)


def main() -> None:
    parser = gpu_parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", type=int, default=512, help="a multiple of 32, to which torchvision pads")
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=30, help="of the service")
    parser.add_argument("--steps", type=int, default=60, help="of torchvision")
    arguments = parser.parse_args()
    if arguments.size % 32:
        parser.error("--size must be a multiple of 32, or torchvision would work on larger images than the service.")
    verdicts = gpu_verdicts(parser, arguments)
    spec = {
        "preset": arguments.preset,
        "model": MODEL,
        "data": {"image_size": arguments.size, "batch_size": arguments.batch},
        "train": {"epochs": arguments.epochs},
    }
    with TemporaryDirectory() as scratch:
        folder = unpacked(arguments.data, trial_of("fcos").dataset, Path(scratch))
        service = service_speed(folder, "detection", "fcos", spec, arguments.device)
        peer = torchvision_speed(folder, arguments.size, arguments.batch, arguments.steps, arguments.device)
    print(json.dumps({"images_per_second": {"service": service, "torchvision": peer}}))
    verdicts.check("images/s over torchvision's", service / peer, at_least(2))
    verdicts.conclude()


if __name__ == "__main__":
    main()
