"""A generated dataset of objects that fill about half of their boxes."""

import random

from PIL import Image, ImageDraw

from models.core.config import ModelConfig
from models.core.resolution import complete_spec
from models.tasks import PIPELINES
from tests.support.labels import coco, write
from tests.support.pictures import COLOURS


def shape_set(root, train=8, val=4, masks=True):
    """Two coloured triangles or diamonds on each grey picture. Only the val split has masks, if `masks`."""
    files = {}
    for split, count in (("train", train), ("val", val)):
        rows = {}
        for number in range(count):
            rng = random.Random(f"{split}{number}")
            image = Image.frombytes("L", (96, 64), bytes(rng.randint(110, 130) for _ in range(96 * 64))).convert("RGB")
            rows[f"{split}{number}.png"] = objects = []
            for half in (0, 48):
                x, y, w, h = half + rng.randint(5, 12), rng.randint(8, 18), rng.randint(22, 32), rng.randint(24, 36)
                corners = [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]
                del corners[rng.randrange(4)]
                diamond = [(x + w // 2, y), (x + w, y + h // 2), (x + w // 2, y + h), (x, y + h // 2)]
                category, points = rng.choice([(4, corners), (9, diamond)])
                ImageDraw.Draw(image).polygon(points, rng.choice(list(COLOURS.values())))
                mask = {"segmentation": [[value for point in points for value in point]]}
                objects.append((category, [x, y, w, h], mask if masks and split == "val" else {}))
            files[f"{split}/{split}{number}.png"] = image
        files[f"{split}/annotations.json"] = coco(rows, {4: "triangle", 9: "diamond"})
    return write(root, files)


def mal_config(**sections):
    entry = PIPELINES["mal"]
    return ModelConfig(
        "mal", entry.spec.model_validate(complete_spec(entry, "train", {"preset": "tiny", **sections}).spec), []
    )
