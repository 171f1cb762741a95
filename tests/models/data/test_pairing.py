"""Every task pairs files and reads split lists by the same rules."""

import numpy as np
import pytest
from PIL import Image

from models.actions.check import check_dataset
from tests.support.labels import PICTURE, found, splits, write

CAR = "Car 0 0 0 1 2 3 4 1.5 1.6 4.0 2.0 1.7 10.0 0.3\n"
TASKS = {
    "detection": ("images", ".png", "labels", ".txt", "0 .5 .5 .2 .2"),
    "segmentation": ("images", ".png", "masks", ".png", Image.new("L", (100, 50), 1)),
    "lidar": ("lidar", ".bin", "label", ".txt", CAR),
    "text_detection": ("img", ".png", "gt", ".txt", "4,4,60,4,60,20,4,20,a"),
}
LISTING_TASKS = pytest.mark.parametrize("task", ["detection", "segmentation", "lidar"])


def check(root, task, data, labels, more=None):
    """`data` and `labels` are paths without a suffix, with {} for the task's own folder."""
    data_folder, data_suffix, label_folder, label_suffix, label = TASKS[task]
    files = {name.format(label_folder) + label_suffix: label for name in labels}
    for number, name in enumerate(data):
        content = np.array([[number, 1, 1, 1]], "<f4").tobytes() if task == "lidar" else PICTURE
        files[name.format(data_folder) + data_suffix] = content
    return check_dataset(write(root, files | (more or {})), task)


def labelled(checked):
    return [sample.key.partition("/")[0] for sample in checked.manifest.samples if sample.label]


@pytest.mark.parametrize("task", TASKS)
def test_a_label_takes_the_file_of_its_own_batch(tmp_path, task):
    data = [f"{batch}/{{}}/1" for batch in ("a", "b", "c")]
    assert labelled(check(tmp_path, task, data, ["a/{}/1", "c/{}/1"])) == ["a", "c"]


@pytest.mark.parametrize("task", TASKS)
def test_a_label_whose_file_is_missing_takes_none_of_another_split(tmp_path, task):
    checked = check(tmp_path, task, ["train/{}/1", "train/{}/2"], ["train/{}/1", "val/{}/2"])
    assert [bool(sample.label and sample.label != {"objects": []}) for sample in checked.manifest.samples] == [
        True,
        False,
    ]


@pytest.mark.parametrize("task", TASKS)
def test_a_label_that_fits_two_files_is_a_message(tmp_path, task):
    checked = check(tmp_path, task, ["a/1", "b/1", "c/2"], ["{}/1", "{}/2"])
    [finding] = [finding for finding in checked.findings if finding.code.startswith("ambiguous_")]
    assert "a/1." in finding.message and "b/1." in finding.message
    assert checked.manifest is None or labelled(checked) == ["c"]


@LISTING_TASKS
@pytest.mark.parametrize("val", ["002\n003", "# May\r\n2;\r\n3;\r\n;", '"002"\n"003"', "002 1\n003 1", "002,003,002"])
def test_split_lists_are_read_as_people_save_them(tmp_path, task, val):
    names = [f"{{}}/00{number}" for number in (1, 2, 3)]
    checked = check(tmp_path, task, names, names, {"train.txt": "001", "val.txt": val})
    assert list(splits(checked).values()) == ["train", "val", "val"]
    assert not [finding for finding in checked.findings if finding.file == "val.txt"]


@LISTING_TASKS
def test_a_lists_faults_are_named(tmp_path, task):
    names = ["{}/a", "{}/b"]
    checked = check(tmp_path, task, names, names, {"train.txt": "a\ngone\nb", "val.txt": "b", "test.txt": "x"})
    [missing] = found(checked, "missing_cloud" if task == "lidar" else "missing_image")
    assert missing.file == "train.txt" and "line 2" in missing.message
    assert [finding.file for finding in found(checked, "unused_list")] == ["test.txt"]
    assert "in both train and val" in found(checked, "split_leak")[0].message
