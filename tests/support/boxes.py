"""A generated detection dataset, and the small inputs that tests of detectors share."""

import json
import random

import torch
from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.tasks import PIPELINES
from tests.support.pictures import COLOURS

CATEGORY_IDS = {"blue": 3, "green": 17, "red": 90}


def scene(number, seed, size):
    """A speckled grey picture with two or three coloured rectangles, and each one's class and [x, y, width, height]."""
    rng = random.Random(f"{seed}{number}")
    speckles = bytes(rng.randint(105, 135) for _ in range(size[0] * size[1]))
    image, objects = Image.frombytes("L", size, speckles).convert("RGB"), []
    half_width, half_height = size[0] // 2, size[1] // 2
    for index, quarter in enumerate(rng.sample(range(4), rng.randint(2, 3))):
        name = list(COLOURS)[(number + index) % len(COLOURS)]
        width, height = rng.randint(half_width // 2, half_width - 2), rng.randint(half_height // 2, half_height - 2)
        x = quarter % 2 * half_width + rng.randint(1, half_width - width - 1)
        y = quarter // 2 * half_height + rng.randint(1, half_height - height - 1)
        ImageDraw.Draw(image).rectangle((x, y, x + width - 1, y + height - 1), fill=COLOURS[name])
        objects.append((name, [x, y, width, height]))
    return image, objects


def detection_set(root, train=8, val=4, size=(96, 72), ids=CATEGORY_IDS):
    """root/{train,val}/images/N.png and root/{train,val}/annotations.json, in COCO's format."""
    for split, count in (("train", train), ("val", val)):
        if not count:
            continue
        (root / split / "images").mkdir(parents=True)
        images, annotations = [], []
        for number in range(count):
            image, objects = scene(number, split, size)
            image.save(root / split / "images" / f"{number}.png")
            images.append({"id": number + 1, "file_name": f"{number}.png", "width": size[0], "height": size[1]})
            for name, box in objects:
                place = {"image_id": number + 1, "category_id": ids[name], "bbox": box}
                annotations.append({"id": len(annotations) + 1, **place, "area": box[2] * box[3], "iscrowd": 0})
        categories = [{"id": number, "name": name} for name, number in ids.items()]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (root / split / "annotations.json").write_text(json.dumps(content))
    return root


def config_of(pipeline, classes, preset="tiny", model=None, **sections):
    """A model's config without a dataset. With `tiny`, its network can be built."""
    entry = PIPELINES[pipeline]
    model = ({"max_detections": 100} if preset == "tiny" and entry.task.name == "detection" else {}) | (model or {})
    spec = complete_spec(entry, "train", {"preset": preset, "model": model, **sections}).spec
    return ModelConfig(PIPELINES[pipeline], entry.spec.model_validate(spec), classes)


def target(boxes, labels=None, ignore=()):
    """What a detector learns from one image. Boxes are corners from 0 to 1."""
    return {
        "boxes": torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        "labels": torch.tensor(labels or [0] * len(boxes), dtype=torch.int64),
        "ignore": torch.tensor(ignore, dtype=torch.float32).reshape(-1, 4),
    }
