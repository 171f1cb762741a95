"""Images a second of ResNet-50 at 224 px on 11,000 JPEGs: python -m benchmarks.gpu_classifier

The service runs first, then the bare step on a batch that is already on the GPU, then a plain DataLoader script. All
have the same batch size and precision. The JPEGs are generated: 1.3 GB, of which the service makes its own copies.
"""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, RandomSampler
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from benchmarks.gpu import gpu_parser, gpu_verdicts, service_speed
from benchmarks.plain_loop import Batch, bare_step_speed, classifier_speed
from benchmarks.targets import above, at_least

CLASSES = 10
WIDTH, HEIGHT = 500, 375
CORES = len(os.sched_getaffinity(0))
_TEXTURE_SIDE = 1024


def texture(seed: int) -> np.ndarray:
    """Noise whose amplitude falls with frequency as a photo's does, so that it costs as much to store and decode."""
    frequencies = np.hypot(np.fft.fftfreq(_TEXTURE_SIDE)[:, None], np.fft.rfftfreq(_TEXTURE_SIDE))
    white = np.random.default_rng(seed).standard_normal((4, _TEXTURE_SIDE, _TEXTURE_SIDE), np.float32)
    pink = np.fft.irfft2(np.fft.rfft2(white) / np.maximum(frequencies, 1 / _TEXTURE_SIDE))
    rgb = pink[0] + 0.3 * pink[1:]
    return np.ascontiguousarray((128 + 50 * rgb / rgb.std()).clip(0, 255).astype(np.uint8).transpose(1, 2, 0))


def write_photos(folder: Path, count: int) -> None:
    """Each class is a texture, and each image another part of it. One in eleven is for validation."""
    across, down = _TEXTURE_SIDE - WIDTH, _TEXTURE_SIDE - HEIGHT
    corners = np.random.default_rng(0).choice(across * down, count, replace=False)

    def write(number: int) -> None:
        (turn, label), (top, left) = divmod(number, CLASSES), divmod(int(corners[number]), across)
        path = folder / ("train" if turn % 11 else "val") / f"class{label}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(textures[label][top : top + HEIGHT, left : left + WIDTH]).save(path, quality=92)

    with ThreadPoolExecutor(CORES) as pool:
        textures = list(pool.map(texture, range(CLASSES)))
        list(pool.map(write, range(count)))


def loaded(folder: Path, side: int, batch: int, device: str) -> Iterator[Batch]:
    """The usual input path, with a loader process on every spare core and no pause between epochs."""
    normalise = v2.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
    augment = [v2.RandomResizedCrop(side), v2.RandomHorizontalFlip()]
    photos = ImageFolder(folder, v2.Compose([*augment, v2.ToImage(), v2.ToDtype(torch.float32, scale=True), normalise]))
    endless = RandomSampler(photos, num_samples=2**31)
    for images, labels in DataLoader(
        photos, batch, sampler=endless, num_workers=CORES - 1, pin_memory=device == "cuda"
    ):
        images = images.to(device, non_blocking=True).contiguous(memory_format=torch.channels_last)
        yield images, labels.to(device, non_blocking=True)


def main() -> None:
    parser = gpu_parser(__doc__)
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument("--images", type=int, default=11_000)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch", type=int, default=250, help="the default divides the training images evenly")
    parser.add_argument("--epochs", type=int, default=12, help="of the service")
    parser.add_argument("--steps", type=int, default=100, help="of each peer")
    arguments = parser.parse_args()
    verdicts = gpu_verdicts(parser, arguments, "backbone", "images", "size")
    backbone, side, batch, device = arguments.backbone, arguments.size, arguments.batch, arguments.device
    spec = {
        "preset": arguments.preset,
        "model": {"backbone": backbone},
        "data": {"image_size": side, "batch_size": batch},
        "train": {"epochs": arguments.epochs},
    }
    with TemporaryDirectory() as scratch:
        write_photos(folder := Path(scratch), arguments.images)
        kilobytes = sum(path.stat().st_size for path in folder.rglob("*.jpg")) / arguments.images / 1000
        service = service_speed(folder, "classification", "classification", spec, device)
        bare = bare_step_speed(backbone, CLASSES, side, batch, arguments.steps, device)
        plain = classifier_speed(
            backbone, CLASSES, loaded(folder / "train", side, batch, device), arguments.steps, device
        )
    speeds = {"service": service, "bare_step": bare, "dataloader_script": plain}
    print(json.dumps({"images_per_second": speeds, "kilobytes_per_jpeg": round(kilobytes)}))
    verdicts.check("images/s over the bare step's", service / bare, at_least(0.9))
    verdicts.check("images/s over the DataLoader script's", service / plain, above(1))
    verdicts.conclude()


if __name__ == "__main__":
    main()
