import json
import math

import numpy as np
import onnx
import pytest

from models.actions.check import check_dataset
from models.tasks.lidar.postprocess import predict
from tests.support.clouds import write_frame
from tests.support.jobs import Yard

# The camera looks along the lidar's x from 0.5 m ahead of it, and sees 45 degrees to each side.
CALIBRATION = """P2: 600 0 600 0 0 600 200 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.5
"""
CAR = "Car 0 0 0 1 2 3 4 1.5 1.6 4.0 2.0 1.7 10.0 0.3\n"
DONT_CARE = "DontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10\n"
POINTS = [[10.5, -2, -1, 0.5], [20, 0, 0, 0.5], [-5, 0, 0, 0.5], [2, 9, 0, 0.5]]
BOX = [5, 1, 0, 4, 2, 1.5, 0.5]


def kitti(root, label=CAR + DONT_CARE, stems=("000000", "000001"), part="training"):
    for kind in ("velodyne", "calib", "label_2"):
        (root / part / kind).mkdir(parents=True, exist_ok=True)
    for stem in stems:
        np.array([*POINTS, [30 + int(stem), 0, 0, 0]], "<f4").tofile(root / part / "velodyne" / f"{stem}.bin")
        (root / part / "calib" / f"{stem}.txt").write_text(CALIBRATION)
        if label is not None:
            (root / part / "label_2" / f"{stem}.txt").write_text(label)
    return root


def named(checked, code):
    return [finding.file for finding in checked.findings if finding.code == code]


def test_kitti_labels_are_moved_into_the_lidars_coordinates(tmp_path):
    manifest = check_dataset(kitti(tmp_path), "lidar").manifest
    assert (manifest.format, manifest.classes) == ("kitti", ["Car"])
    (car,) = manifest.samples[0].label["objects"]
    assert car["box"] == pytest.approx([10.5, -2, -0.95, 4, 1.6, 1.5, -math.pi / 2 - 0.3], abs=1e-4)
    assert car["points"] == 1


@pytest.mark.parametrize(
    ("label", "options", "limited"),
    [
        (CAR, {}, True),
        (CAR, {"camera_view": False}, False),
        (CAR + CAR.replace(" 10.0", " -10.0"), {}, False),
        (None, {}, False),
    ],
)
def test_the_view_is_the_cameras_only_if_the_labels_are(tmp_path, label, options, limited):
    view = check_dataset(kitti(tmp_path, label), "lidar", options=options).manifest.details["view"]
    assert view == (pytest.approx([0, math.pi / 4], abs=0.03) if limited else None)


def test_training_and_the_bundle_see_the_same_part_of_a_whole_scan(tmp_path):
    yard = Yard(tmp_path / "yard", kitti(tmp_path / "data"), "lidar")
    spec = {"preset": "tiny", "data": {"range": [-10, -10, -3, 25, 10, 1]}, "train": {"epochs": 1}}
    bundle = np.load(yard.run("export", parent=yard.run("train", spec)).output / "bundle.zip")
    assert bundle["samples/0/input_num_points"].tolist() == [2]

    def run(points, num_points):
        assert points[:num_points].tolist() == POINTS[:2]
        return {"boxes": np.ones((2, 7)), "scores": np.array([0.9, 0.8]), "labels": np.zeros(2, int)}

    meta = json.loads(onnx.load_from_string(bundle["model.onnx"]).metadata_props[0].value) | {"thresholds": {}}
    found = predict(tmp_path / "data/training/velodyne/000000.bin", run, meta)["detections"]
    assert [item["score"] for item in found] == [0.9]


def test_split_folders_that_repeat_their_numbers_outrank_lists(tmp_path):
    for split in ("train", "val"):
        write_frame(tmp_path / split, "0", [[5, 1, 0, len(split)]], [("car", BOX)])
        (tmp_path / f"{split}.txt").write_text(f"{split}/lidar/0.bin")
    assert check_dataset(tmp_path, "lidar").manifest.splits() == {"train": 1, "val": 1}


def test_a_cloud_of_five_columns_is_named_even_if_its_size_would_do(tmp_path):
    angles = np.linspace(0, 6, 400)
    scan = np.stack([20 * np.cos(angles), 20 * np.sin(angles), 0 * angles - 1, 0 * angles + 40, np.arange(400) % 32], 1)
    write_frame(tmp_path, "five", scan, [])
    write_frame(tmp_path, "four", scan[:, :4], [])
    assert named(check_dataset(tmp_path, "lidar"), "corrupt_cloud") == ["lidar/five.bin"]


def test_kittis_lists_give_the_splits_and_its_testing_folder_stays_unlabelled(tmp_path):
    kitti(kitti(tmp_path), None, ["000000"], "testing")
    (tmp_path / "ImageSets").mkdir()
    for split, stem in (("train", "000001"), ("val", "000000"), ("test", "000000")):
        (tmp_path / "ImageSets" / f"{split}.txt").write_text(f"{stem}\r\n", "utf-8-sig")
    assert {sample.key: sample.split for sample in check_dataset(tmp_path, "lidar").manifest.samples} == {
        "testing/velodyne/000000.bin": "unlabelled",
        "training/velodyne/000000.bin": "val",
        "training/velodyne/000001.bin": "train",
    }


@pytest.mark.parametrize(
    ("content", "code"), [(None, "missing_calibration"), ("P2: 1 2 3", "bad_calibration")], ids=["missing", "bad"]
)
def test_a_frame_without_calibration_is_named_rather_than_misread(tmp_path, content, code):
    file = kitti(tmp_path) / "training/calib/000001.txt"
    file.write_text(content) if content else file.unlink()
    checked = check_dataset(tmp_path, "lidar")
    assert "000001" in named(checked, code)[0]
    assert len(checked.manifest.samples) == 1


def test_tao_labels_are_taken_as_they_are_and_an_empty_file_is_a_frame_without_objects(tmp_path):
    write_frame(tmp_path / "train", "a", [[5, 1, 0, 1]], [("car", BOX)])
    write_frame(tmp_path / "val", "a", [[6, 1, 0, 1]], [])
    manifest = check_dataset(tmp_path, "lidar").manifest
    assert manifest.format == "tao"
    assert [(sample.split, sample.label["objects"]) for sample in manifest.samples] == [
        ("train", [{"class": "car", "box": BOX, "points": 1}]),
        ("val", []),
    ]


def test_damaged_frames_are_named_and_the_rest_is_kept(tmp_path):
    for stem in ("good", "cut", "empty", "nan", "flat"):
        points = [[5, 1, 0, 1], [math.nan if stem == "nan" else 1, 0, 0, len(stem)]]
        write_frame(tmp_path, stem, points, [("car", [5, 1, 0, 4, 2, 0 if stem == "flat" else 1.5, 0])])
    (tmp_path / "lidar/cut.bin").write_bytes(bytes(20))
    (tmp_path / "lidar/empty.bin").write_bytes(b"")
    (tmp_path / "label/lost.txt").write_text("")
    checked = check_dataset(tmp_path, "lidar")
    assert [sample.key for sample in checked.manifest.samples] == ["lidar/good.bin", "lidar/nan.bin"]
    assert named(checked, "corrupt_cloud") == ["lidar/cut.bin", "lidar/empty.bin"]
    assert named(checked, "nan_points") == ["lidar/nan.bin"]
    assert named(checked, "bad_label") == ["label/flat.txt"]
    assert named(checked, "missing_cloud") == ["label/lost.txt"]
    assert check_dataset(tmp_path, "lidar", options={"skip_corrupt": False}).manifest is None


def test_labels_in_the_wrong_coordinates_are_pointed_out(tmp_path):
    checked = check_dataset(kitti(tmp_path), "lidar", format="tao")
    assert [finding.severity for finding in checked.findings if finding.code == "empty_boxes"] == ["warning"]


def test_the_classes_option_chooses_and_orders(tmp_path):
    write_frame(tmp_path, "a", [[5, 1, 0, 1]], [(name, BOX) for name in ("bus", "car", "van")])
    manifest = check_dataset(tmp_path, "lidar", options={"classes": ["van", "bus"]}).manifest
    assert manifest.classes == ["van", "bus"]
    assert len(manifest.samples[0].label["objects"]) == 2
