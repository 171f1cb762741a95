import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

from models.actions.check import check_dataset
from tests.support.jobs import Yard
from tests.support.motion import skeleton_set

NAMES, LABELS = ["a", "b", "c"], [1, 0, 1]


def arrays(root, labels, data=None):
    np.save(root / "train_data.npy", 1 + np.random.default_rng(0).random((3, 3, 6, 5, 1)) if data is None else data)
    (root / "train_label.pkl").write_bytes(labels)
    return root


@pytest.mark.parametrize("protocol", range(6))
@pytest.mark.parametrize(
    "content",
    [(NAMES, LABELS), [tuple(NAMES), list(np.array(LABELS))], (np.array(NAMES), np.array(LABELS, ">i4"))],
    ids=["lists", "numpy scalars", "numpy arrays"],
)
def test_pickled_labels_are_read(tmp_path, protocol, content):
    checked = check_dataset(arrays(tmp_path, pickle.dumps(content, protocol)), "skeleton", options={"classes": NAMES})
    assert {sample.key: sample.label["class"] for sample in checked.manifest.samples} == {
        "train_data.npy/a": "b",
        "train_data.npy/b": "a",
        "train_data.npy/c": "b",
    }


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_a_pickle_that_would_run_code_is_refused_and_runs_none(tmp_path, protocol):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    checked = check_dataset(arrays(tmp_path, pickle.dumps(([Trap()] * 3, LABELS), protocol)), "skeleton")
    assert (checked.findings[0].code, checked.findings[0].file) == ("unreadable_labels", "train_label.pkl")
    assert "would run" in checked.findings[0].message
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("labels", "code"),
    [
        (pickle.dumps((NAMES, LABELS))[:20], "unreadable_labels"),
        (pickle.dumps((NAMES[:2], LABELS[:2])), "label_count"),
        (pickle.dumps((NAMES, [0, -1, 0])), "unknown_class"),
    ],
)
def test_labels_that_do_not_fit_are_named(tmp_path, labels, code):
    cause = check_dataset(arrays(tmp_path, labels), "skeleton").findings[0]
    assert (cause.severity, cause.code, cause.file) == ("error", code, "train_label.pkl")


def test_numbers_saved_as_text_still_mean_their_classes(tmp_path):
    def check(labels):
        return check_dataset(arrays(tmp_path, pickle.dumps((NAMES, labels))), "skeleton", options={"classes": NAMES})

    assert [sample.label["class"] for sample in check(["2", "a", 1]).manifest.samples] == ["c", "a", "b"]
    assert check(["2", "n/a", 1]).findings[0].code == "unknown_class"


def test_nan_joints_are_named_and_count_as_missing(tmp_path):
    data = np.ones((3, 3, 6, 5, 1)) * np.arange(1, 4)[:, None, None, None, None]
    data[0, 1, 2, 3], data[1], data[2, :, 4:] = np.nan, np.nan, 0
    checked = check_dataset(arrays(tmp_path, pickle.dumps((NAMES, [0, 0, 1])), data), "skeleton")
    named = {each.code: each.file for each in checked.findings}
    assert (named["nan_joints"], named["empty_sequence"]) == ("train_data.npy/a", "train_data.npy/b")
    first, last = checked.manifest.samples
    assert np.load(checked.locate(first.main.path))[:, 2, :, 0].tolist() == [[1, 1, 1, 0, 1]] * 3
    assert last.main.frames == 4


def body_pose(path, frames):
    """Joint 1 is 120 x frame to the right of the pelvis, and joint 2 is not seen."""

    def person(frame):
        pose3d = [10, 20, 30, 1, 10 + 120 * frame, 20, 630, 1, 5, 5, 5, 0]
        return {"object_id": 7, "pose3d": pose3d, "pose25d": [960, 540, 2, 1, 1440, 270, 3, 1, 5, 5, 5, 0]}

    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps([{"batches": [{"objects": [person(frame)]}]} for frame in range(frames)]))


@pytest.mark.parametrize(
    ("pose_type", "joints"),
    [
        ("3dbp", [[0, 0, 0], [1.2, 0, 0.5], [0, 0, 0]]),
        ("25dbp", [[0, 0, 2], [0.25, -0.25, 3], [0, 0, 0]]),
        ("2dbp", [[0, 0], [0.25, -0.25], [0, 0]]),
    ],
)
def test_body_pose_json_is_converted_to_padded_windows(tmp_path, pose_type, joints):
    body_pose(tmp_path / "data/camera.json", 25)
    options = {"pose_type": pose_type, "window": 20, "min_frames": 10}
    done = Yard(tmp_path / "yard", tmp_path / "data", "skeleton", options).run("convert", {"frames": 30})
    array = np.load(done.output / "dataset.zip")["camera/object_7"]
    assert array.shape == (2, len(joints[0]), 30, 3, 1)
    assert array.any((1, 3, 4)).sum(1).tolist() == [20, 15]
    np.testing.assert_allclose(array[1, :, 2, :, 0].T, joints, atol=1e-6)  # The twelfth frame.


def test_a_converted_dataset_reads_back_the_same(tmp_path):
    yard = Yard(tmp_path / "yard", skeleton_set(tmp_path / "data"), "skeleton")
    zipfile.ZipFile(yard.run("convert").output / "dataset.zip").extractall(tmp_path / "again")
    before, after = yard.checked.manifest, check_dataset(tmp_path / "again", "skeleton").manifest
    assert (after.classes, after.details) == (before.classes, before.details)
    assert [(s.main.sha256, s.label, s.split) for s in after.samples] == [
        (s.main.sha256, s.label, s.split) for s in before.samples
    ]


def test_a_made_split_keeps_a_persons_windows_together_and_skips_a_cut_file(tmp_path):
    for name in ("wave/a", "wave/b", "run/a", "run/b"):
        body_pose(tmp_path / f"{name}.json", 40)
    (tmp_path / "run/cut.json").write_text('[{"batches": [')
    checked = check_dataset(tmp_path, "skeleton", options={"window": 20})
    sides = {(sample.key.split(".json")[0], sample.split) for sample in checked.manifest.samples}
    assert sorted(split for _, split in sides) == ["train", "train", "val", "val"]
    assert ("bad_json", "run/cut.json") in [(each.code, each.file) for each in checked.findings]


def test_wrapping_folders_still_tell_the_split_and_the_class(tmp_path):
    body_pose(tmp_path / "val/wave/a.json", 12)
    (sample,) = check_dataset(tmp_path, "skeleton").manifest.samples
    assert (sample.split, sample.label) == ("val", {"class": "wave"})


def test_one_files_class_names_serve_all_and_labels_without_an_array_are_named(tmp_path):
    arrays(tmp_path, pickle.dumps((NAMES, LABELS)))
    (tmp_path / "valid_labels.json").write_text('{"classes": ["x", "y"], "labels": [0]}')
    checked = check_dataset(tmp_path, "skeleton")
    assert [sample.label["class"] for sample in checked.manifest.samples] == ["y", "x", "y"]
    assert ("unused_labels", "valid_labels.json") in [(each.code, each.file) for each in checked.findings]
