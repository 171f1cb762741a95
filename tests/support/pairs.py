"""Generated datasets for the pipelines that compare images."""

import random

from PIL import Image, ImageDraw

from tests.support.pictures import COLOURS, blob

PALETTE = [*COLOURS.values(), (230, 220, 30), (220, 40, 220), (30, 220, 220), (240, 130, 20), (130, 30, 230)]
LIGHTS = ("LowAngleLight", "WhiteLight")


def save(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def scatter(root, *names):
    """A small picture at each of the paths, all different."""
    for name in names:
        save(blob(PALETTE[0], name, (24, 24)), root / name)
    return root


def badge(colour, seed, size=(48, 40)):
    """A small ellipse of the colour on any shade of grey. An untrained network would match pictures by that shade."""
    rng, (width, height) = random.Random(f"{colour}{seed}"), size
    image = Image.new("RGB", size, (rng.randint(40, 220),) * 3)
    x, y = rng.uniform(0.15, 0.35) * width, rng.uniform(0.15, 0.35) * height
    ImageDraw.Draw(image).ellipse((x, y, x + width / 2, y + height / 2), fill=colour)
    return image


def retrieval_set(root):
    """TAO's layout: {train,reference,query}/{blue,green,red}/N.png."""
    for split, count in (("train", 16), ("reference", 2), ("query", 8)):
        for name, colour in COLOURS.items():
            for index in range(count):
                save(badge(colour, f"{split}{index}"), root / split / name / f"{index}.png")
    return root


def identity_set(root, cameras=2):
    """Market-1501's layout. Identities 1 to 5 are for training, and 6 to 8 are the queries and the gallery."""
    for identity, colour in enumerate(PALETTE, 1):
        for folder, count in (
            [("bounding_box_train", 12)] if identity <= 5 else [("query", 6), ("bounding_box_test", 4)]
        ):
            for index in range(count):
                name = f"{identity:04}_c{1 + index % cameras}s1_{index:06}_00.jpg"
                save(badge(colour, f"{folder}{index}", (24, 48)), root / folder / name)
    return root


def board(seed, brightness, defect=False):
    """Two tracks, and for a defect a blot."""
    rng = random.Random(seed)
    image = Image.new("RGB", (32, 32), (0, brightness, 0))
    draw = ImageDraw.Draw(image)
    for x in rng.sample(range(2, 28), 2):
        draw.rectangle((x, 0, x + 2, 32), fill=(200, 150, 60))
    if defect:
        x, y = rng.randint(2, 20), rng.randint(2, 20)
        draw.ellipse((x, y, x + 9, y + 9), fill="white")
    return image


def inspection_set(root, lights=LIGHTS, train=24, val=9):
    """TAO's layout. Every third part has a defect, which shows under the last light alone.

    A part is often much brighter than its golden sample, which an untrained network would take for a defect.
    """
    for split, count in (("train", train), ("valid", val)):
        rows = ["input_path,golden_path,label,object_name"]
        for index in range(count):
            part, defect = f"C{index}@1", index % 3 == 0
            rows.append(f"{split}7,golden/{split}7,{'MISSING' if defect else 'PASS'},{part}")
            for number, light in enumerate(lights):
                seed, brightness, name = f"{split}{index}", 60 + 40 * number, f"{split}7/{part}_{light}.png"
                glare = random.Random(name).randint(1, 150)
                save(board(seed, brightness + glare, defect and light == lights[-1]), root / "images" / name)
                save(board(seed, brightness), root / "images" / "golden" / name)
        (root / f"{split}_combined.csv").write_text("\n".join(rows) + "\n")
    return root
