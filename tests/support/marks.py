"""Large generated pictures with small marks."""

import json

import numpy as np
from PIL import Image, ImageDraw

COLOURS = {"pit": (30, 30, 30), "stain": (190, 60, 40)}


def marked_plate(seed, size, side, count, kinds):
    """A mottled grey plate, and each mark's class and [x, y, width, height]."""
    rng = np.random.default_rng(seed)
    clouds = Image.fromarray(rng.integers(120, 190, (6, 8), np.uint8)).resize(size, Image.Resampling.BICUBIC)
    grain = rng.integers(-10, 11, size[::-1])
    image, marks = Image.fromarray((np.asarray(clouds) + grain).astype(np.uint8)).convert("RGB"), []
    for number in range(count):
        name, (x, y) = list(COLOURS)[number % kinds], (int(rng.integers(length - side)) for length in size)
        ImageDraw.Draw(image).ellipse((x, y, x + side - 1, y + side - 1), fill=COLOURS[name])
        marks.append((name, [x, y, side, side]))
    return image, marks


def plate_set(root, train, val, size=(2000, 1500), side=10, count=8, kinds=2):
    """root/{train,val}/N.jpg with annotations.json beside them, in COCO's format."""
    for split, numbers in (("train", range(train)), ("val", range(train, train + val))):
        (root / split).mkdir(parents=True)
        images, annotations = [], []
        for number in numbers:
            image, marks = marked_plate(number, size, side, count, kinds)
            image.save(root / split / f"{number}.jpg", quality=92)
            images.append({"id": number, "file_name": f"{number}.jpg", "width": size[0], "height": size[1]})
            for name, box in marks:
                place = {"image_id": number, "category_id": 1 + list(COLOURS).index(name), "bbox": box}
                annotations.append({"id": len(annotations) + 1, **place, "area": side**2, "iscrowd": 0})
        categories = [{"id": number, "name": name} for number, name in enumerate(COLOURS, 1)][:kinds]
        content = {"images": images, "annotations": annotations, "categories": categories}
        (root / split / "annotations.json").write_text(json.dumps(content))
    return root
