"""Tiles and padding, from the windows to the bundle's script."""

import json
import runpy
import subprocess
import sys
import zipfile
from itertools import product

import numpy as np
import onnx
import pytest
from PIL import ImageDraw
from scipy import ndimage

from models.data.dataset import Dataset
from models.data.windows import windows
from models.engine.model_file import load_model
from models.tasks import PIPELINES
from models.tasks.detection.boxes import ious
from models.tasks.detection.dataset import DetectionDataset
from models.tasks.detection.postprocess import merged
from tests.support.boxes import detection_set
from tests.support.bundles import check_bundle
from tests.support.jobs import Yard
from tests.support.marks import COLOURS, marked_plate, plate_set
from tests.support.masks import mask_set, segmentation_set
from tests.support.views import random_view, trained_on

INPUT = {"height": 50, "width": 100}


@pytest.mark.parametrize(
    ("size", "settings", "expected"),
    [
        ((320, 80), {"resize": "pad"}, [(0, 0, 320, 160)]),
        ((60, 80), {"resize": "pad"}, [(0, 0, 160, 80)]),
        ((60, 30), {"resize": "pad", "tile": (50, 100), "overlap": 0.2}, [(0, 0, 100, 50)]),
        ((250, 50), {"tile": (50, 100), "overlap": 0.25}, [(0, 0, 100, 50), (75, 0, 175, 50), (150, 0, 250, 50)]),
        ((250, 50), {"tile": (50, 100), "overlap": 25}, [(0, 0, 100, 50), (75, 0, 175, 50), (150, 0, 250, 50)]),
    ],
)
def test_windows(size, settings, expected):
    assert windows(*size, INPUT | settings) == expected


def seen(window, *detections):
    """What a model would give for boxes in the image's pixels, each with a score and a label."""
    left, top, right, bottom = window
    boxes = (np.float32([each[:4] for each in detections]).reshape(-1, 4) - [left, top] * 2) / (
        [right - left, bottom - top] * 2
    )
    scores, labels = ([each[place] for each in detections] for place in (4, 5))
    return {"boxes": np.float32(boxes).clip(0, 1), "scores": np.float32(scores), "labels": np.int64(labels)}


def test_objects_are_found_once_and_whole():
    parts = [(0, 0, 100, 100), (80, 0, 180, 100), (160, 0, 260, 100)]
    in_the_strip, cut_once, long = (85, 5, 95, 15), (90, 30, 110, 40), (50, 60, 220, 80)
    outputs = [
        seen(parts[0], (*in_the_strip, 0.9, 0), (*cut_once, 0.8, 0), (*long, 0.6, 0), (*in_the_strip, 0.3, 1)),
        seen(parts[1], (*in_the_strip, 0.85, 0), (*cut_once, 0.7, 0), (*long, 0.5, 0)),
        seen(parts[2], (*long, 0.4, 0)),
    ]
    found = merged(parts, outputs, (260, 100), most=100)
    np.testing.assert_allclose(found["boxes"], [in_the_strip, cut_once, long, in_the_strip], atol=1e-3)
    assert (found["scores"].tolist(), found["labels"].tolist()) == (pytest.approx([0.9, 0.8, 0.6, 0.3]), [0, 0, 0, 1])
    assert len(merged(parts, outputs, (260, 100), most=2)["boxes"]) == 2


@pytest.mark.parametrize("score", [0.9, 0.5], ids=["before its twin", "after it"])
@pytest.mark.parametrize("cut", [(99, 32, 100, 38), (91, 28, 100, 42)], ids=["too small", "too large"])
def test_an_imprecise_cut_box_joins_its_whole_twin(cut, score):
    parts, whole, below = [(0, 0, 100, 100), (80, 0, 180, 100)], (97, 30, 110, 40), (95, 39, 100, 50)
    outputs = [seen(parts[0], (*cut, score, 0), (*cut, 0.3, 1), (*below, 0.2, 0)), seen(parts[1], (*whole, 0.7, 0))]
    found = merged(parts, outputs, (180, 100), most=100)
    np.testing.assert_allclose(found["boxes"], [whole, cut, below], atol=1e-3)
    assert found["scores"].tolist() == pytest.approx([max(score, 0.7), 0.3, 0.2])


def test_a_small_object_on_a_seam_stays_apart_from_the_large_one_around_it():
    parts, large, small = [(0, 0, 100, 100), (80, 0, 180, 100)], (75, 10, 150, 90), (95, 30, 105, 40)
    outputs = [seen(part, (*large, 0.9, 0), (*small, 0.8, 0)) for part in parts]
    np.testing.assert_allclose(merged(parts, outputs, (180, 100), most=100)["boxes"], [large, small], atol=1e-3)


def test_boxes_in_the_padding_are_dropped():
    window = (0, 0, 320, 320)
    found = merged([window], [seen(window, (10, 60, 50, 100, 0.9, 0), (10, 90, 50, 130, 0.8, 0))], (320, 80), most=100)
    np.testing.assert_allclose(found["boxes"], [(10, 60, 50, 80)], atol=1e-3)


def seamed_plate():
    """A plate of 3 by 3 tiles, and marks on their seams. Tiles overlap from 48 to 64 and from 96 to 112 pixels."""
    # Whole in two tiles; whole in four; cut by a right edge, a left, a bottom and a top; and cut in three of four.
    corners = [(51, 15), (51, 51), (106, 15), (91, 135), (15, 58), (135, 43), (107, 91)]
    picture, _ = marked_plate(0, (160, 160), 10, count=0, kinds=1)
    for x, y in corners:
        ImageDraw.Draw(picture).ellipse((x, y, x + 9, y + 9), fill=COLOURS["pit"])
    return picture, np.array([(x, y, x + 10, y + 10) for x, y in corners])


def dark_patches(images):
    """A perfect model's outputs for one tile of a `seamed_plate`."""
    patches = ndimage.find_objects(ndimage.label(images[0] < 70)[0])
    return seen((0, 0, 64, 64), *[(x.start, y.start, x.stop, y.stop, 1, 0) for y, x in patches])


@pytest.mark.parametrize("side", [10, 30, 80], ids=["within the overlap", "wider than it", "wider than a tile"])
def test_an_object_is_found_once_and_exactly_wherever_the_seams_cross_it(side):
    """The model is a perfect one, which gives the part of the object that its tile shows."""
    parts = windows(160, 160, {"height": 64, "width": 64, "tile": (64, 64), "overlap": 16})
    for x, y in product(range(0, 160 - side, 7), repeat=2):
        box = (x, y, x + side, y + side)
        shows = ious(np.array([box]), np.array(parts))[0] > 0
        outputs = [seen(part, *[(*box, 0.9, 0)] * int(shown)) for part, shown in zip(parts, shows, strict=True)]
        np.testing.assert_allclose(merged(parts, outputs, (160, 160), most=100)["boxes"], [box], atol=1e-3)


@pytest.mark.slow
def test_small_marks_warn_without_tiles_and_are_found_with_them(tmp_path):
    folder = plate_set(tmp_path / "data", 6, 2, size=(400, 300), count=4, kinds=1)
    yard = Yard(tmp_path / "yard", folder, "detection")
    whole = yard.run("train", {"preset": "tiny", "train": {"epochs": 1}})
    assert "shrink to 1.8 pixels" in dict(whole.heard.events)["objects_too_small"]

    spec = {
        "preset": "tiny",
        "data": {"tile": {"size": 64, "overlap": 16}},
        "train": {"epochs": 30, "validate_every": 30},
    }
    tiled = yard.run("train", spec)
    assert "objects_too_small" not in dict(tiled.heard.events)
    assert tiled.metrics["map50"] > 0.8
    dataset = Dataset(yard.dataset)
    task_dataset, sample = (
        DetectionDataset(load_model(tiled.output / "model.safetensors", PIPELINES).config, dataset),
        dataset.split("train")[0],
    )
    drawn = [random_view(task_dataset, sample, seed) for seed in range(200)]
    for views in (drawn, task_dataset.favoured(sample)):
        assert 0.65 < np.mean([len(trained_on(task_dataset, sample, view)[1]["boxes"]) > 0 for view in views]) < 0.95

    exported = yard.run("export", {"opencv_score": False}, parent=tiled)
    zipfile.ZipFile(exported.output / "bundle.zip").extractall(tmp_path / "bundle")
    printed = subprocess.check_output([sys.executable, tmp_path / "bundle" / "predict.py", folder / "val" / "6.jpg"])
    boxes = np.array([each["box"] for each in json.loads(printed)["detections"]])
    marks = np.array([item["box"] for item in dataset.split("val")[0].label["objects"]])
    assert (ious(marks, boxes).max(1) > 0.5).all()
    # A mark that two tiles both reported would overlap itself by more than the network's own NMS lets pass.
    assert np.triu(ious(boxes, boxes), 1).max() <= 0.6

    # So small a network misses by some pixels, and differently on each CPU. With a perfect one in its place, the
    # bundle's script must give each mark on a seam once, exactly, and nothing else.
    picture, marks = seamed_plate()
    picture.save(tmp_path / "seams.png")
    script = runpy.run_path(str(tmp_path / "bundle" / "predict.py"))
    (entry,) = (each for each in onnx.load(exported.output / "model.onnx").metadata_props if each.key == "tuneyard")
    answer = script["predict"](tmp_path / "seams.png", dark_patches, json.loads(entry.value))
    assert sorted(each["box"] for each in answer["detections"]) == sorted(marks.tolist())


@pytest.mark.parametrize(
    ("task", "data"),
    [
        ("detection", {"resize": "pad"}),
        ("segmentation", {"resize": "pad"}),
        ("segmentation", {"resize": "pad", "tile": {"size": 64, "overlap": 0.25}}),
    ],
)
def test_padded_images_are_learnt_and_the_script_pads_too(task, data, tmp_path):
    folder = (detection_set if task == "detection" else segmentation_set)(tmp_path / "data", 16, size=(128, 56))
    yard = Yard(tmp_path / "yard", folder, task)
    train = {"epochs": 50 if task == "detection" else 10, "validate_every": 50}
    trained = yard.run("train", {"preset": "tiny", "data": data, "train": train})
    assert trained.metrics["map50" if task == "detection" else "miou"] > 0.6
    check_bundle(yard, yard.run("export", parent=trained), tmp_path)


def test_a_segmenter_warns_of_thin_shapes_and_favours_their_tiles(tmp_path):
    mask = np.zeros((256, 256), np.uint8)
    mask[10:50, 20:23] = 1
    yard = Yard(tmp_path / "yard", mask_set(tmp_path / "data", [mask], ["plate", "crack"]), "segmentation")
    spec = {"preset": "tiny", "model": {"frozen": True}, "train": {"epochs": 1}}
    assert "'crack'" in dict(yard.run("train", spec).heard.events)["objects_too_small"]
    tiled = yard.run("train", spec | {"data": {"tile": {"size": 64, "overlap": 0}, "cached_views": 1}})
    # Of 16 tiles, training takes the one with the crack and one without. Scoring takes all.
    assert tiled.report["training"]["features"]["computed"] == 2 + 16
