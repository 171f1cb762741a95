import json

import pytest

from tests.support.labels import PICTURE, boxes, check, coco, found, refusal, splits

CAT, DOG = (1, [10, 5, 30, 20]), (2, [50, 10, 40, 30])
AS_CAT, AS_DOG = ("cat", 10, 5, 40, 25), ("dog", 50, 10, 90, 40)


@pytest.mark.parametrize(
    ("train_json", "val_json", "train_folder", "val_folder", "written"),
    [
        ("annotations/instances_train2017.json", "annotations/instances_val2017.json", "train2017", "val2017", "a.png"),
        ("train/_annotations.coco.json", "valid/_annotations.coco.json", "train", "valid", "a.png"),
        (
            "annotations/instances_Train.json",
            "annotations/instances_Validation.json",
            "images/Train",
            "images/Validation",
            "a.png",
        ),
        ("train.json", "val.json", "train/img", "val/img", "C:\\Users\\Zoë\\shots\\A.PNG"),
        ("train/labels.json", "val/labels.json", "train/data", "val/data", "../old/a.jpg"),
    ],
    ids=["COCO's own", "Roboflow", "CVAT", "Windows paths", "moved and converted images"],
)
def test_namesakes_in_two_splits_get_their_own_labels(
    tmp_path, train_json, val_json, train_folder, val_folder, written
):
    train, val = f"{train_folder}/a.png", f"{val_folder}/a.png"
    files = {train_json: coco({written: [CAT]}), val_json: coco({written: [DOG]}), train: PICTURE, val: PICTURE}
    checked = check(tmp_path, files)
    assert checked.manifest.format == "coco"
    assert boxes(checked) == {train: [AS_CAT], val: [AS_DOG]}
    assert splits(checked) == {train: "train", val: "val"}


@pytest.mark.parametrize(("first", "second"), [("train", "val"), ("monday", "tuesday")])
def test_the_labels_of_a_missing_image_do_not_fall_on_its_namesake(tmp_path, first, second):
    files = {
        f"{first}/labels.json": coco({"a.png": [CAT], "b.png": [CAT]}),
        f"{second}/labels.json": coco({"b.png": [DOG]}),
        f"{first}/images/a.png": PICTURE,
        f"{second}/images/b.png": PICTURE,
    }
    checked = check(tmp_path, files)
    assert boxes(checked) == {f"{first}/images/a.png": [AS_CAT], f"{second}/images/b.png": [AS_DOG]}
    assert "b.png" in found(checked, "missing_image")[0].message


def test_roboflows_project_is_no_class_even_when_named_like_one(tmp_path):
    document = coco({"a.png": [(1, ["10", "5", "30.0", "20"])]})
    document["categories"] = [
        {"id": 0, "name": "cat", "supercategory": "none"},
        {"id": 1, "name": "cat", "supercategory": "cat"},
    ]
    checked = check(tmp_path, {"_annotations.coco.json": document, "a.png": PICTURE})
    assert (checked.manifest.classes, checked.manifest.details["category_ids"]) == (["cat"], {"cat": 1})
    assert boxes(checked) == {"a.png": [AS_CAT]}


def test_files_that_number_their_categories_differently_match_by_name(tmp_path):
    files = {
        "train.json": coco({"a.png": [CAT]}, {1: "cat"}),
        "val.json": coco({"b.png": [CAT, DOG]}, {1: "dog", 2: "Cat"}),
    }
    checked = check(tmp_path, files | {"a.png": PICTURE, "b.png": PICTURE})
    assert [row[0] for row in boxes(checked)["b.png"]] == ["dog", "cat"]
    assert checked.manifest.details["category_ids"] == {"cat": 1, "dog": 2}


def test_taos_shards_are_joined_without_their_padding(tmp_path):
    files = {
        "out/seq-fold-000-of-002-shard-00000-of-00001.json": coco({"seq/images/a.png": [CAT]}),
        "out/seq-fold-001-of-002-shard-00000-of-00002.json": coco({"seq/images/b.png": [DOG]}),
        "out/seq-fold-001-of-002-shard-00001-of-00002.json": coco({"seq/images/b.png": [DOG]}),
    }
    checked = check(tmp_path, files | {"seq/images/a.png": PICTURE, "seq/images/b.png": PICTURE})
    assert boxes(checked) == {"seq/images/a.png": [AS_CAT], "seq/images/b.png": [AS_DOG]}
    assert splits(checked) == {"seq/images/a.png": "val", "seq/images/b.png": "train"}


def test_an_image_in_train_and_val_is_never_scored(tmp_path):
    files = {"train.json": coco({"a.png": [CAT]}), "val.json": coco({"a.png": [CAT], "b.png": [DOG]})}
    checked = check(tmp_path, files | {"a.png": PICTURE, "b.png": PICTURE})
    assert splits(checked) == {"a.png": "train", "b.png": "val"}
    assert found(checked, "split_leak")


def test_images_that_no_file_labels_are_not_taken_for_background(tmp_path):
    files = {"train.json": coco({"a.png": [CAT]}), "test.json": coco({"b.png": []}), "results.json": [{"bbox": []}]}
    checked = check(tmp_path, files | dict.fromkeys(["a.png", "b.png", "c.png"], PICTURE))
    assert splits(checked) == {"a.png": "train", "b.png": "unlabelled", "c.png": "unlabelled"}


def test_crowds_masks_and_void_regions(tmp_path):
    polygon = [[10, 5, 40, 5, 40, 25]]
    rows = [(1, [], {"segmentation": polygon}), (*DOG, {"iscrowd": 1}), (3, [0, 0, 5, 5])]
    checked = check(tmp_path, {"a.json": coco({"b.png": rows}, {1: "cat", 2: "dog", 3: "Void"}), "b.png": PICTURE})
    label = checked.manifest.samples[0].label
    assert boxes(checked) == {"b.png": [AS_CAT, AS_DOG]}
    assert json.loads(label["objects"][0]["segmentation"]) == polygon
    assert [item.get("crowd", False) for item in label["objects"]] == [False, True]
    assert (label["ignore"], checked.manifest.classes) == ([[0, 0, 5, 5]], ["cat", "dog"])
    assert "'Void' is ignored" in found(checked, "ignored_class")[0].message


def test_void_alone_is_a_defect_to_find(tmp_path):
    checked = check(tmp_path, {"a.json": coco({"b.png": [CAT]}, {1: "void"}), "b.png": PICTURE})
    assert checked.manifest.classes == ["void"]


def test_ids_match_however_they_are_typed(tmp_path):
    document = coco({"a.png": [("1", CAT[1], {"image_id": 1.0}), (2.0, DOG[1], {"image_id": "1"})]})
    assert boxes(check(tmp_path, {"labels.json": document, "a.png": PICTURE})) == {"a.png": [AS_CAT, AS_DOG]}


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        (lambda text: text[:-30], "bad_labels", "line 1 column"),
        (lambda text: f"[{text}]", "bad_labels", "one JSON object"),
        (lambda text: text.replace('"file_name"', '"path"'), "bad_labels", "needs an id and a file_name"),
        (lambda text: text.replace('2, "file_name"', '1, "file_name"'), "bad_labels", "both a.png and b.png"),
        (lambda text: text.replace('2, "name"', '1, "name"'), "duplicate_class", "both 'cat' and 'dog'"),
        (lambda text: text.replace('"images": [', '"images": [3, '), "bad_labels", "list of objects"),
        (lambda text: text.replace('"bbox"', '"box"'), "bad_boxes", "annotation 1"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, change, code, words):
    text = change(json.dumps(coco({"a.png": [CAT], "b.png": []})))
    finding = refusal(check(tmp_path, {"labels.json": text, "a.png": PICTURE, "b.png": PICTURE}), code)
    assert words in finding.message and finding.file == "labels.json"


def test_a_pasted_file_name_may_have_a_no_break_space(tmp_path):
    checked = check(tmp_path, {"labels.json": coco({"a\xa0b.png": [CAT]}), "a b.png": PICTURE})
    assert boxes(checked) == {"a b.png": [AS_CAT]}
