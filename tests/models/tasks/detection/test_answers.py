"""What people get from a detector that was trained on wide images: its report, pictures and bundle."""

import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from PIL import Image

from models.core.errors import SpecError
from models.data.dataset import Dataset
from models.data.drawing import class_colour
from models.tasks.detection.boxes import ious
from models.tasks.detection.visualizer import BoxVisualizer
from tests.support.boxes import CATEGORY_IDS, config_of, detection_set, scene
from tests.support.jobs import Yard

SIZE, VAL = (320, 80), 4


@pytest.fixture(scope="module")
def yard(tmp_path_factory):
    home = tmp_path_factory.mktemp("wide")
    return Yard(home / "yard", detection_set(home / "data", 24, VAL, SIZE), "detection")


@pytest.fixture(scope="module")
def trained(yard):
    return yard.run("train", {"preset": "tiny", "train": {"epochs": 40}})


def assert_finds_the_objects(answer, number):
    """Of val image `number`, in its own pixels and under the dataset's own names and ids."""
    assert (answer["width"], answer["height"]) == SIZE
    for name, (x, y, width, height) in scene(number, "val", SIZE)[1]:
        best = next(found for found in answer["detections"] if found["class"] == name)
        assert best["category_id"] == CATEGORY_IDS[name]
        assert ious(np.array([best["box"]]), np.array([[x, y, x + width, y + height]])) > 0.5


def test_the_report_has_each_classs_ap_and_threshold_and_the_worst_pictures(trained):
    report = trained.report
    names = [name for number in range(VAL) for name, _ in scene(number, "val", SIZE)[1]]
    for name in CATEGORY_IDS:
        scores = report["per_class"][name]
        assert scores["support"] == names.count(name)
        assert scores["ap50"] > 0.9
        assert 0 < scores["threshold"] == report["thresholds"][name] < 1
    assert report["metrics"]["map"] == pytest.approx(np.mean([each["ap"] for each in report["per_class"].values()]))
    assert len(report["worst"]) == VAL
    for worst in report["worst"]:
        assert Image.open(trained.output / worst["picture"]).width > 2 * SIZE[0]


def test_infer_answers_and_draws_in_the_images_own_pixels(yard, trained):
    output = yard.run("infer", {"split": "val"}, parent=trained).output
    rows = [json.loads(line) for line in (output / "predictions.jsonl").read_text().splitlines()]
    assert len(rows) == VAL
    for number, row in enumerate(rows):
        assert_finds_the_objects(row, number)
        picture = zipfile.ZipFile(output / "pictures.zip").read(f"{row['file']}.jpg")
        assert Image.open(io.BytesIO(picture)).size == SIZE


def test_the_bundles_script_undoes_the_stretch(yard, trained, tmp_path):
    zipfile.ZipFile(yard.run("export", parent=trained).output / "bundle.zip").extractall(tmp_path)
    scene(1, "val", SIZE)[0].save(tmp_path / "wide.png")
    ran = subprocess.run([sys.executable, "predict.py", "wide.png"], cwd=tmp_path, capture_output=True, check=True)
    assert_finds_the_objects(json.loads(ran.stdout), 1)


def test_only_detections_that_reach_their_threshold_are_drawn(yard, tmp_path):
    dataset = Dataset(yard.dataset)
    Image.new("RGB", SIZE).save(tmp_path / "black.png")
    dataset.path = lambda file: tmp_path / "black.png"
    config = config_of("fcos", dataset.manifest.classes)
    config.thresholds.update(dict(zip(config.classes, (0.9, 0.2, 0.5), strict=True)))
    boxes = np.array([[10, 30, 100, 70], [200, 30, 300, 70]])
    prediction = {"boxes": boxes, "scores": np.array([0.8, 0.3]), "labels": np.array([0, 1])}
    pixels = np.asarray(BoxVisualizer(config, dataset).draw(dataset.split("val")[0], prediction, False))
    assert np.flatnonzero(pixels[50].any(1)).tolist() == [199, 200, 300, 301]
    assert tuple(pixels[50, 200]) == class_colour(1)


def test_category_ids_change_nothing_but_the_ids_in_answers(tmp_path):
    curves = []
    for numbers in [(1, 2, 3), (0, 1, 2), (3, 17, 90)]:
        home, ids = tmp_path / str(numbers[0]), dict(zip(CATEGORY_IDS, numbers, strict=True))
        yard = Yard(home / "yard", detection_set(home / "data", 4, 1, ids=ids), "detection")
        trained = yard.run("train", {"preset": "tiny", "train": {"epochs": 3}})
        curves.append(trained.heard.curves["loss"])
        inferred = yard.run("infer", {"split": "val", "threshold": 0, "max_pictures": 0}, parent=trained)
        detections = json.loads((inferred.output / "predictions.jsonl").read_text())["detections"]
        assert detections
        assert all(found["category_id"] == ids[found["class"]] for found in detections)
    assert curves[0] == curves[1] == curves[2]


def test_a_class_count_is_refused():
    with pytest.raises(SpecError, match="num_classes"):
        config_of("fcos", ["cat"], model={"num_classes": 4})
