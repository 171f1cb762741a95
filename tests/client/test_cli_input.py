import shutil

import pytest

from tuneyard import TuneyardError
from tuneyard.cli.guess import guess_task, task_of
from tuneyard.cli.specs import build_spec


@pytest.mark.parametrize(
    ("task", "patterns"),
    [
        ("classification", "cats/#.jpg dogs/#.jpg LICENSE.txt"),
        ("classification", "train/mask/#.png train/no_mask/#.png val/mask/#.png"),
        ("classification", "label/#.png no_label/#.png"),
        ("classification", "images/#.jpg train.txt val.txt classes.txt"),
        ("classification", "a/#.jpg __MACOSX/a/#.xml a/._#.txt"),
        ("detection", "train/images/#.jpg train/annotations.json"),
        ("detection", "train/#.jpg train/_annotations.coco.json"),
        ("detection", "val2017/#.jpg annotations/val2017.json"),
        ("detection", "JPEGImages/#.jpg Annotations/#.xml SegmentationClass/1.png"),
        ("detection", "images\\train\\#.JPG labels\\train\\#.txt"),
        ("detection", "image_2/#.png label_2/#.txt"),
        ("segmentation", "images/train/#.jpg masks/train/#.png classes.txt"),
        ("segmentation", "train/img/#.png train/mask/#.png"),
        ("segmentation", "train/#.png trainannot/#.png"),
        ("segmentation", "JPEGImages/#.jpg SegmentationClass/#.png"),
        ("segmentation", "images/training/#.jpg annotations/training/#.png"),
        ("segmentation", "train/#.jpg train/#_mask.png"),
        ("lidar", "velodyne/#.bin image_2/#.png label_2/#.txt"),
        ("video_classification", "run/#.MP4 run/#.jpg"),
        ("skeleton", "train_data.npy train_label.pkl"),
        ("classification", "cat/#.jpg cat/clip.mp4 mean.npy"),
    ],
)
def test_the_task_is_guessed_from_the_layout(task, patterns):
    assert task_of({name.replace("#", str(index)) for name in patterns.split() for index in range(12)}) == task


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives_are_looked_into(tmp_path, kind):
    (tmp_path / "data").mkdir()
    for name in ("1.jpg", "1.xml"):
        (tmp_path / "data" / name).write_text("x")
    archive = tmp_path / shutil.make_archive(str(tmp_path / "packed"), kind, tmp_path / "data")
    assert guess_task(archive) == guess_task(tmp_path / "data") == "detection"


def test_overrides_win_over_the_file_and_values_keep_their_types(tmp_path):
    (tmp_path / "spec.yaml").write_text("preset: edge\ntrain: {epochs: 3, lr: 0.5}\ndata: {augment: null}")
    overrides = ["train.lr=1e-3", "model.weights=null", "model.backbone=resnet18", "data.augment.flip = 0", "a=[1, 2]"]
    assert build_spec(tmp_path / "spec.yaml", overrides, "tiny") == {
        "preset": "tiny",
        "train": {"epochs": 3, "lr": 0.001},
        "data": {"augment": {"flip": 0}},
        "model": {"weights": None, "backbone": "resnet18"},
        "a": [1, 2],
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("spec.yaml", "# café\r\nseed: 3\r\n"),
        ("spec", '{\r\n\t"seed": 3\r\n}'),
        ("spec.JSON", '// café\n{"seed":\xa03,}'),
    ],
)
def test_a_spec_file_is_read_as_editors_save_it(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert build_spec(tmp_path / name, None, None) == {"seed": 3}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("spec.yaml", b"a: [", "not valid YAML"),
        ("spec.yaml", b"- 1", "keys and values"),
        ("spec.yaml", b"a: 1\na: 2", 'duplicate key "a".*line 2'),
        ("spec.yaml", b"train:\n\tepochs: 3", r"\\t.*line 2"),
        ("spec.yaml", b"name: caf\xe9", "Save it as UTF-8"),
        ("spec.json", b'{"a": 1, "a": 2}', 'Duplicate key "a"'),
    ],
)
def test_a_broken_spec_file_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TuneyardError, match=f"(?s){name}.*{message}"):
        build_spec(tmp_path / name, None, None)


def test_numbers_in_yaml_mean_what_they_do_in_json(tmp_path):
    (tmp_path / "spec.yaml").write_text("a: &a {lr: 1e-3, size: 064, amp: True}\nb: {<<: *a, amp: false}")
    numbers = {"lr": 0.001, "size": 64}
    assert build_spec(tmp_path / "spec.yaml", None, None) == {
        "a": numbers | {"amp": True},
        "b": numbers | {"amp": False},
    }


@pytest.mark.parametrize("override", ["epochs", "=1", "train..lr=1"])
def test_a_malformed_override_is_refused(override):
    with pytest.raises(TuneyardError, match="KEY=VALUE"):
        build_spec(None, [override], None)
