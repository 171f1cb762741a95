"""Labels as LabelMe, CVAT and Label Studio write them, for 100x50 images."""

import itertools


def labelme(path, *shapes, **fields):
    """A shape is its label, its type and its points, with perhaps a dictionary of more fields."""
    rows = [
        {"label": label, "points": points, "group_id": None, "shape_type": kind, "flags": {}, **dict(*more)}
        for label, kind, points, *more in shapes
    ]
    size = {"imageHeight": 50, "imageWidth": 100}
    return {"version": "5.4.1", "flags": {}, "shapes": rows, "imagePath": path, "imageData": None, **size} | fields


def cvat(images):
    """`images` has the XML of each image's shapes."""
    rows = (f'<image name="{name}" width="100" height="50">{shapes}</image>' for name, shapes in images.items())
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>{"".join(rows)}</annotations>'


def region(kind, label, **value):
    size = {"original_width": 100, "original_height": 50, "image_rotation": 0}
    return {"type": f"{kind}labels", "from_name": "label", **size, "value": value | {f"{kind}labels": [label]}}


def studio_task(path, *regions, **fields):
    return {"data": {"image": path}, "annotations": [{"result": list(regions), "was_cancelled": False} | fields]}


def brush(mask):
    """Label Studio's packing of a mask's RGBA bytes. Single bytes are written as literals, and the rest as runs."""
    rgba = [value for pixel in mask.ravel() for value in ([9, 9, 0, 255] if pixel else [0] * 4)]
    bits = f"{len(rgba):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for value, run in itertools.groupby(rgba):
        length = len(list(run))
        bits += f"000000{value:08b}" if length == 1 else f"111{length - 1:016b}{value:08b}"
    bits += "0" * (-len(bits) % 8)
    return [int(bits[at : at + 8], 2) for at in range(0, len(bits), 8)]
