"""Each reader gives the same labels for a file however it was saved, or names the cause."""

import hashlib
import io
import json

import numpy as np
import pytest
from PIL import Image

from models.actions.check import check_dataset
from tests.support.labels import PICTURE, coco, found, refusal, splits, write

NAMES = ["cat", "café cup", "dog"]
PICTURES = dict.fromkeys(["a.png", "b.png", "c.png"], PICTURE)
CAR = "Car 0 0 0 1 2 3 4 1.5 1.6 4.0 2.0 1.7 10.0 0.3\n"
CALIBRATION = "R0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.5\n"


def check(root, task, files, **options):
    return check_dataset(write(root, files), task, options=options)


def labels(checked):
    assert checked.manifest, checked.findings[0]
    return [sample.label for sample in checked.manifest.samples]


def sequences(count=3):
    np.save(content := io.BytesIO(), np.arange(1, 18 * count + 1, dtype="f4").reshape(count, 3, 2, 3, 1))
    return {"train_data.npy": content.getvalue()}


def cloud(x):
    return np.array([[10.5, -2, -1, 0.5], [x, 0, 0, 0]], "<f4").tobytes()


def check_numbers(root, task, text, last=2):
    """Three samples with the labels 0, 1 and `last`, and a classes.txt."""
    files = {
        "classification": PICTURES | {"train.txt": f"a.png 0\nb.png 1\nc.png {last}"},
        "skeleton": sequences() | {"train_labels.json": {"labels": [0, 1, last]}},
        "detection": {"a.png": PICTURE, "a.txt": "".join(f"{number} .5 .5 .2 .2\n" for number in (0, 1, last))},
        "segmentation": {
            "images/a.png": Image.new("RGB", (3, 1)),
            "masks/a.png": Image.frombytes("L", (3, 1), bytes([0, 1, last])),
        },
    }
    return check(root, task, files[task] | {"classes.txt": text})


def names_of_numbers(root, task, text, last=2):
    checked = check_numbers(root, task, text, last)
    if task == "segmentation":
        return [name for _, name in sorted(labels(checked)[0]["values"].items())], checked
    return [
        item["class"] for item in (labels(checked)[0]["objects"] if task == "detection" else labels(checked))
    ], checked


NUMBERED_TASKS = pytest.mark.parametrize("task", ["classification", "skeleton", "detection", "segmentation"])


@NUMBERED_TASKS
@pytest.mark.parametrize(
    "text",
    [
        "# May\ncat\ncafé\xa0cup\u200b\ndog",
        "```\ncat\ncafé  cup\ndog\n```",
        "cat\n\ncafé cup\ndog",
        "0: cat\n1: café cup\n2: dog",
        "2\tdog\n1\tcafé cup\n0\tcat",
        "id;name\n\n0;cat\n1;café cup\n2;dog",
        "cat;;\ncafé cup;;\ndog;;\n;;",
        '"0,cat"\n"1,café cup"\n"2,dog"',
        "cat, café cup, dog",
    ],
)
def test_every_task_reads_a_class_list_alike(tmp_path, task, text):
    names, checked = names_of_numbers(tmp_path, task, text)
    assert names == NAMES
    assert not found(checked, "class_list_title")


@NUMBERED_TASKS
@pytest.mark.parametrize("title", ["My pets\n", "name", "Classes:"])
def test_a_first_line_that_is_a_title_or_a_class_is_refused_as_both(tmp_path, task, title):
    message = refusal(check_numbers(tmp_path, task, f"{title}\ncat\ncafé cup\ndog\n"), "bad_class_list").message
    assert f"Class 0 is '{title.strip()}' or, if that line is a title, 'cat'" in message


@NUMBERED_TASKS
def test_label_is_a_class_even_if_the_last_class_is_unused(tmp_path, task):
    names, checked = names_of_numbers(tmp_path, task, "label\nbottle\ncap", last=1)
    assert names[:2] == ["label", "bottle"]
    assert found(checked, "class_list_title")


@NUMBERED_TASKS
@pytest.mark.parametrize(
    "names",
    [["label", "bottle", "cap"], ["name", "date", "photo"], ["#1", "#2", "#3"], ["20 limit", "30 limit", "40 limit"]],
)
def test_names_that_look_like_headings_comments_or_numbers_stay(tmp_path, task, names):
    assert names_of_numbers(tmp_path, task, "\n".join(names))[0] == names


@pytest.mark.parametrize(
    "text",
    [
        "My dataset\n\na.png cat\nb.png café cup\nc.png dog",
        "a.png cat;;\nb.png café cup;;\nc.png dog;;\n;;",
        '"image,label,split"\n"a.png,cat,train"\n"b.png,café cup,Train."\n"c.png,dog,train"',
        "a.png,0E+00\nb.png,1.00E+00\nc.png,2E+00",
    ],
)
def test_a_classification_list_that_went_through_a_spreadsheet(tmp_path, text):
    checked = check(tmp_path, "classification", PICTURES | {"labels.csv": text, "classes.txt": "\n".join(NAMES)})
    assert [label["class"] for label in labels(checked)] == NAMES


def test_a_cell_that_is_no_class_number_is_named(tmp_path):
    files = PICTURES | {"labels.csv": "a.png,0\nb.png,#N/A\nc.png,1", "classes.txt": "cat\ndog"}
    message = refusal(check(tmp_path, "classification", files), "unknown_class").message
    assert "Line 2 of labels.csv has the label '#N/A'" in message


def test_a_table_of_labels_that_names_no_image_is_pointed_out(tmp_path):
    checked = check(tmp_path, "classification", PICTURES | {"labels.csv": "image,label\nx.png,cat"})
    assert found(checked, "unused_list")[0].file == "labels.csv"


def test_pairs_in_a_spreadsheets_single_column(tmp_path):
    table = '"image,golden,label"\n"a.png,c.png,no part"\n"b.png,c.png,No\xa0part"'
    assert labels(check(tmp_path, "inspection", PICTURES | {"train.csv": table})) == [{"class": "no part"}] * 2


def test_edited_coco_gives_the_same_labels(tmp_path):
    clean = json.dumps(coco({"a.png": [(1, [1, 2, 3, 4])]}))
    edited = "// May\n" + clean.replace('"id": 1,', '"id": 1.0,').replace("}]", "},]")
    first, second = (
        labels(check(tmp_path, "detection", {"a.png": PICTURE, "l.json": text})) for text in (clean, edited)
    )
    assert json.dumps(first) == json.dumps(second)


def test_a_class_map_with_comments(tmp_path):
    files = {"c1/a.png": PICTURE, "c2/a.png": PICTURE, "class_map.yaml": "# May\nc1: cola # new\nc2: tea\n"}
    assert check(tmp_path, "retrieval", files).manifest.classes == ["cola", "tea"]


def test_the_keys_of_a_json_class_list_may_come_in_any_order(tmp_path):
    files = {"images/a.png": Image.new("RGB", (2, 1)), "masks/a.png": Image.frombytes("L", (2, 1), b"\0\1")}
    checked = check(tmp_path, "segmentation", files | {"id2label.json": '{"1": "road", "0": "sky",}'})
    assert checked.manifest.classes == ["sky", "road"]
    checked = check(tmp_path, "segmentation", {"id2label.json": '{"0": "sky", "1": null}'})
    assert "'1' is empty" in refusal(checked, "bad_class_list").message


def test_edited_skeleton_json_and_labels_in_several_spellings(tmp_path):
    files = {
        "train_labels.json": '{"Labels": ["walk", "WALK", "walk.", "walk", "run",]}',
        "skeleton.json": '// hips first\n{"Edges": [[0, 1], [1, 2],], "center": 1,}',
    }
    manifest = check(tmp_path, "skeleton", sequences(5) | files).manifest
    assert [sample.label["class"] for sample in manifest.samples] == ["walk"] * 4 + ["run"]
    assert manifest.details["graph"] == {"edges": [[0, 1], [1, 2]], "center": 1}


@pytest.mark.parametrize(
    "calibration",
    [
        CALIBRATION.replace(" ", ","),
        CALIBRATION.replace(" ", ";").replace(".", ",").replace("\n", ";;\n"),
        CALIBRATION.replace(":", " ="),
        "".join('"' + line.replace(" ", '"\t"') + '"\n' for line in CALIBRATION.splitlines()),
        "".join(f'"{line}"\n' for line in CALIBRATION.splitlines()),
    ],
)
def test_calibration_with_any_delimiter(tmp_path, calibration):
    files = {"velodyne/0.bin": cloud(1), "label_2/0.txt": CAR, "calib/0.txt": calibration}
    [car] = labels(check(tmp_path, "lidar", files))[0]["objects"]
    assert car["box"][:3] == pytest.approx([10.5, -2, -0.95])


@pytest.mark.parametrize(("classes", "kept"), [(None, ["Car"] * 3), (["CAR"], ["CAR"] * 3), (["car", "CAR"], ["car"])])
def test_lidar_classes_have_one_spelling_unless_two_are_chosen(tmp_path, classes, kept):
    files = {"lidar/0.bin": cloud(1), "label/0.txt": CAR.lower() + CAR * 2}
    assert [item["class"] for item in labels(check(tmp_path, "lidar", files, classes=classes))[0]["objects"]] == kept


@pytest.mark.parametrize(("last", "count"), [("Total 0 0 0 2 4 6 8 3 3.2 8 4 3.4 20 0.6", 2), (f"Total{CAR[3:]}", 3)])
def test_a_row_of_totals_is_no_object_but_a_class_may_be_called_total(tmp_path, last, count):
    files = {"lidar/0.bin": cloud(1), "label/0.txt": CAR * 2 + last}
    assert len(labels(check(tmp_path, "lidar", files))[0]["objects"]) == count


def test_a_list_of_frames_may_have_lost_its_zeros_and_one_that_fits_none_is_named(tmp_path):
    files = {f"lidar/00{n}.bin": cloud(n) for n in range(3)} | {f"label/00{n}.txt": CAR for n in range(3)}
    checked = check(tmp_path, "lidar", files | {"val.txt": "frame;\n0;\n2;\n", "train.txt": "frame_1\n"})
    assert list(splits(checked).values()) == ["val", "train", "val"]
    assert [finding.file for finding in found(checked, "unused_list")] == ["train.txt"]


def test_a_wrapping_folder_called_test_leaves_the_splits_and_each_file_is_found_again(tmp_path):
    files = {f"test/{split}/lidar/e\u0301.bin": cloud(len(split)) for split in ("train", "val")}
    checked = check(tmp_path, "lidar", files | {f"test/{split}/label/é.txt": CAR for split in ("train", "val")})
    assert list(splits(checked).values()) == ["train", "val"]
    assert {file.path: (file.sha256, file.size) for file in checked.manifest.files()} == {
        name: (hashlib.sha256(content).hexdigest(), 32) for name, content in files.items()
    }


@pytest.mark.parametrize("row", ["{}\t{}\tx", "{};{};x", "{},{},x", '"{}"\t"{}"\t"x"', '"{}\t{}"'])
def test_uber_phrases_are_ignored_with_any_delimiter(tmp_path, row):
    rows = [row.format("4 4 60 4 60 20 4 20 0 0", text) for text in ("OPEN", "A B", "A\xa0B")]
    [label] = labels(check(tmp_path, "text_detection", {"img/a.png": PICTURE, "gt/truth_a.txt": "\n".join(rows)}))
    assert [region["ignore"] for region in label["regions"]] == [False, True, True]


@pytest.mark.parametrize("row", ["gt/x.txt\timg/a.png", "img/a.png;gt/x.txt;checked"])
def test_a_list_of_label_files_may_have_other_columns(tmp_path, row):
    files = {"img/a.png": PICTURE, "gt/x.txt": "4,4,60,4,60,20,4,20,a", "train.txt": row}
    assert len(labels(check(tmp_path, "text_detection", files))[0]["regions"]) == 1


@pytest.mark.parametrize("characters", ["b;;\na;;\n", '"b"\n"a"\n'])
def test_an_alphabet_gains_nothing_from_spreadsheets_or_web_pages(tmp_path, characters):
    files = {"a.png": PICTURE, "gt.txt": "a.png\ta\xa0b\u200b", "alphabet.txt": characters}
    assert check(tmp_path, "text_recognition", files).manifest.classes == ["b", "a", " "]
