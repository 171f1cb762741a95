import json
import zipfile

import pytest
from pycocotools.coco import COCO

from models.actions.check import check_dataset
from models.core.errors import JobError
from tests.support.jobs import Yard
from tests.support.labels import PICTURE, coco, write

CATEGORIES = {3: "traffic light", 17: "R&D <café>", 40: "no", 41: "zone 2", 90: "unused", 91: "ignore"}
MASK = [[10, 5, 40, 5, 40, 25]]


@pytest.fixture
def yard(tmp_path):
    train = {
        "a.png": [(3, [10, 5, 30, 20], {"id": 70, "segmentation": MASK, "track": 4}), (17, [0.25, 1.5, 99.75, 33.333])],
        "a.jpg": [(40, [1, 2, 3, 4]), (41, [5, 6, 7, 8])],
        "classes.png": [],
    }
    val = {"a.png": [(3, [1, 1, 9, 9]), (3, [20, 20, 9, 9], {"iscrowd": 1}), (91, [50, 0, 10, 10])]}
    files = {
        "train/labels.json": coco(train, CATEGORIES),
        "val/labels.json": coco(val, CATEGORIES),
        "new/b.png": PICTURE,
    }
    files |= dict.fromkeys([*(f"train/{name}" for name in train), "val/a.png"], PICTURE)
    return Yard(tmp_path / "yard", write(tmp_path / "data", files), "detection")


def converted(yard, format):
    done = yard.run("convert", {"format": format})
    with zipfile.ZipFile(done.output / "dataset.zip") as archive:
        archive.extractall(folder := yard.folder("unpacked"))
    return done, folder


def content(manifest):
    def objects(label):
        return label and [(item["class"], item["box"]) for item in label["objects"] if not item.get("crowd")]

    return {sample.main.sha256: (sample.split, objects(sample.label)) for sample in manifest.samples}


@pytest.mark.parametrize(
    ("format", "lost", "regions"),
    [
        ("coco", {}, 1),
        ("voc", {"segmentation": 1}, 1),
        ("yolo", {"segmentation": 1, "crowd": 1, "ignore": 1}, 0),
        ("kitti", {"segmentation": 1, "crowd": 1}, 2),
    ],
)
def test_a_converted_dataset_reads_back_the_same_and_says_what_is_lost(yard, format, lost, regions):
    done, folder = converted(yard, format)
    again = check_dataset(folder, "detection").manifest
    assert (again.format, again.classes) == (format, list(CATEGORIES.values())[:-1])
    assert content(again) == content(yard.checked.manifest)
    assert sum(len(sample.label.get("ignore", [])) for sample in again.samples if sample.label) == regions
    assert done.report["not_converted"] == lost and len(done.heard.events) == len(lost)


def test_the_lines_are_what_other_tools_expect(yard):
    assert (converted(yard, "yolo")[1] / "labels/val/val_a.txt").read_text() == "0 0.055 0.11 0.09 0.18\n"
    cells = (converted(yard, "kitti")[1] / "val/labels/val_a.txt").read_text().split("\n")[0].split()
    assert (len(cells), cells[0], cells[4:8]) == (15, "traffic_light", ["1", "1", "10", "10"])


def test_coco_keeps_ids_masks_and_unknown_fields(yard):
    path = converted(yard, "coco")[1] / "train/annotations.json"
    expected = {"id": 70, "image_id": 1, "category_id": 3, "bbox": [10, 5, 30, 20], "segmentation": MASK, "track": 4}
    assert COCO(path).anns[70] == expected | {"area": 600, "iscrowd": 0}
    assert len({row["id"] for row in json.loads(path.read_text())["annotations"]}) == 4


def test_images_alone_are_refused(tmp_path):
    with pytest.raises(JobError, match="no labels to convert"):
        Yard(tmp_path / "yard", write(tmp_path / "data", {"a.png": PICTURE}), "detection").run("convert")
