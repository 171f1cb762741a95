"""Generated segmentation datasets."""

import random

import numpy as np
from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.data.dataset import Dataset
from models.tasks import PIPELINES
from tests.support.pictures import COLOURS

CLASSES = ["background", *COLOURS]
PAINTS = [(120, 120, 120), *COLOURS.values()]


def masked_scene(seed, size=(64, 48)):
    """A speckled grey picture with a blue ellipse, a green rectangle and a red stripe, and its mask."""
    rng, (width, height) = random.Random(seed), size
    mask = Image.new("L", size)
    pen = ImageDraw.Draw(mask)
    for index, draw in ((1, pen.ellipse), (2, pen.rectangle)):
        x, y = rng.randint(0, width // 2), rng.randint(0, height // 2)
        draw((x, y, x + width * rng.uniform(0.3, 0.5), y + height * rng.uniform(0.3, 0.5)), fill=index)
    pen.line((rng.randint(0, width), 0, rng.randint(0, width), height), fill=3, width=max(3, width // 12))
    speckles = np.random.default_rng(rng.getrandbits(32)).integers(-15, 16, (height, width, 1))
    pixels = np.array(PAINTS)[np.asarray(mask)] + speckles
    return Image.fromarray(pixels.astype(np.uint8)), mask


def segmentation_set(root, train=8, val=4, size=(64, 48)):
    """root/{images,masks}/{train,val}/N.png and root/classes.txt."""
    for split, count in (("train", train), ("val", val)):
        for number in range(count):
            for folder, picture in zip(("images", "masks"), masked_scene(f"{split}{number}", size), strict=True):
                (root / folder / split).mkdir(parents=True, exist_ok=True)
                picture.save(root / folder / split / f"{number}.png")
    (root / "classes.txt").write_text("\n".join(CLASSES) + "\n")
    return root


def mask_set(root, masks, classes):
    """Each mask with a picture of its values, all in the train split and again, one shade lighter, in val."""
    for number, mask in enumerate(masks):
        mask = np.asarray(mask, np.uint8)
        for shade, split in enumerate(("train", "val")):
            for folder, pixels in (("images", mask // 2 + 40 + 2 * number + shade), ("masks", mask)):
                (root / folder / split).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(root / folder / split / f"{number}.png")
    (root / "classes.txt").write_text("\n".join(classes), encoding="utf-8")
    return root


def resolved(yard, spec=None):
    """The config that segformer makes of a request, and the yard's dataset."""
    from models.tasks.segmentation.segformer.pipeline import resolve

    entry, dataset = PIPELINES["segformer"], Dataset(yard.dataset)
    asked = entry.spec.model_validate(complete_spec(entry, "train", spec or {}).spec)
    return resolve(ModelConfig(PIPELINES["segformer"], asked, dataset.manifest.classes), dataset), dataset
