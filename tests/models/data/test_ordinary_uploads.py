"""Uploads as tools and people leave them, each of which could be misread without a word."""

import cv2
import numpy as np
import pytest
from PIL import Image

from models.actions.check import check_dataset
from models.actions.recognise import recognise
from models.core.contract import DataLimits
from models.data.copies import without_copies
from models.data.images import decode
from models.tasks.segmentation.masks import class_map, values
from tests.support.labels import PICTURE, boxes, check, found, refusal, splits, voc, write

CAT = voc(("cat", 1, 2, 30, 40))
PHOTOS = {f"p{number}.png": PICTURE for number in range(4)}
VOC = PHOTOS | {f"p{number}.xml": CAT for number in range(4)}
HALVES = {"p0.png": "train", "p1.png": "train", "p2.png": "val", "p3.png": "val"}


def photo(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(256, size=(5, 5, 3), dtype=np.uint8)).resize((64, 64))


def classify(root, files):
    return check_dataset(write(root, files), "classification")


def classes(checked):
    return {sample.key: sample.label and sample.label["class"] for sample in checked.manifest.samples}


@pytest.mark.parametrize(
    ("declared", "saved", "name"),
    [
        ("ISO-8859-1", "utf-8", "café"),
        ("ISO-8859-1", "latin-1", "café"),
        ("windows-1251", "utf-8", "кот"),
        ("GBK", "utf-8", "小猫"),
        ("GBK", "gbk", "猫"),  # Its two bytes are UTF-8's è.
    ],
)
def test_xml_is_read_in_the_encoding_that_it_has(tmp_path, declared, saved, name):
    text = f'<?xml version="1.0" encoding="{declared}"?>' + voc((name, 1, 2, 30, 40))
    assert boxes(check(tmp_path, {"a.png": PICTURE, "a.xml": text.encode(saved)})) == {"a.png": [(name, 1, 2, 30, 40)]}


@pytest.mark.parametrize(("suffix", "number"), [("png", 2), ("tif", 2), ("png", 300)])
def test_a_mask_with_three_channels_of_16_bits_keeps_its_numbers(tmp_path, suffix, number):
    mask = np.zeros((50, 100, 3), np.uint16)
    mask[:10], mask[40:] = 1, number
    files = {"images/a.png": PICTURE, f"masks/a.{suffix}": cv2.imencode(f".{suffix}", mask)[1].tobytes()}
    checked = check_dataset(write(tmp_path, files | {"classes.txt": f"0,sky\n1,cat\n{number},dog"}), "segmentation")
    (sample,) = checked.manifest.samples
    stored = values(decode(checked.locate(sample.files["mask"].path)), sample.label["encoding"])
    assert (
        class_map(stored, sample.label, {"sky": 0, "cat": 1, "dog": 2})[:, 0].tolist() == [1] * 10 + [0] * 30 + [2] * 10
    )
    assert not found(checked, "unused_files")


def test_a_folder_of_unreadable_images_beside_one_class_is_a_lost_class(tmp_path):
    assert (
        "'dog'" in refusal(classify(tmp_path / "a", {"cat/1.png": PICTURE, "dog/1.dng": "II"}), "empty_class").message
    )
    assert classes(classify(tmp_path / "b", {"png/1.png": PICTURE, "raw/1.dng": "II"})) == {"png/1.png": None}


@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "filename,label\np0.png,cat\np1.png,cat", "val.txt": 'id\tname\n0\t"p2"\n1\tp3'},
        {"train.txt": "0;p0.png\n1;p1.png", "val_files.txt": "p2\np3"},
        {"train.csv": "image\np0.png\np1.png", "val.csv": "image\np2.png\np3.png"},
        {"pets_train.txt": "p0\np1", "pets_val.txt": "p2\np3"},
        {"autosplit_train.txt": "./p0.png\n./p1.png", "autosplit_val.txt": "./p2.png\n./p3.png"},
    ],
)
def test_lists_give_the_splits(tmp_path, lists):
    checked = check(tmp_path, VOC | lists)
    assert (splits(checked), checked.findings) == (HALVES, [])


def test_the_lists_of_several_folds_give_no_splits(tmp_path):
    checked = check(tmp_path, VOC | {"fold0_val.txt": "p0.png\np1.png", "fold1_val.txt": "p2.png\np3.png"})
    assert found(checked, "split_made")
    assert found(checked, "unread_labels")


def test_folders_with_a_split_among_their_words_give_the_splits(tmp_path):
    names = {"xray_train/cat/1.png": "train", "xray_val/cat/2.png": "val", "test1/cat/3.png": "test"}
    images = dict.fromkeys(names, PICTURE)
    checked = classify(tmp_path / "classes", images)
    assert (splits(checked), checked.manifest.classes) == (names, ["cat"])
    assert splits(check(tmp_path / "boxes", images | {name.replace("png", "xml"): CAT for name in names})) == names


def test_label_studios_table_finds_the_images_as_they_were_before_the_upload(tmp_path):
    rows = "".join(f"{'ab'[n % 2]},{n},/data/upload/1/0a1b2c3{n}-p{n}.png\n" for n in range(4))
    checked = classify(tmp_path, PHOTOS | {"project-1.csv": f"choice,id,image\n{rows}"})
    assert classes(checked) == {"p0.png": "a", "p1.png": "b", "p2.png": "a", "p3.png": "b"}


def test_cvats_folder_of_images_without_a_label_is_no_class(tmp_path):
    labels = {f"{name}/{number}.png": name for name in ("cat", "dog") for number in range(2)} | {"no_label/0.png": None}
    assert classes(classify(tmp_path, dict.fromkeys(labels, PICTURE))) == labels


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("detection", PHOTOS | {"data.csv": "".join(f"TRAIN,{name},cat,0.1,0.2,,,0.5,0.7,,\n" for name in PHOTOS)}),
        ("classification", PHOTOS | {"export.csv": "image,choice\nrenamed_0.png,cat\nrenamed_1.png,dog"}),
        ("classification", {"images_part_1/a.png": PICTURE, "images_part_2/b.png": PICTURE, "labels.xlsx": "PK"}),
    ],
)
def test_unread_labels_make_the_dataset_invalid(tmp_path, task, files):
    assert refusal(check_dataset(write(tmp_path, files), task), "unread_labels").file.endswith((".csv", ".xlsx"))


def test_the_other_lists_of_voc_are_no_lost_labels(tmp_path):
    lists = {"Main/train": "p0\np1", "Main/val": "p2\np3", "Main/cat_val": "p2  1\np3 -1", "Layout/train": "p3 1"}
    checked = check(tmp_path, VOC | {f"ImageSets/{name}.txt": text for name, text in lists.items()})
    assert (splits(checked), [finding.code for finding in checked.findings]) == (HALVES, ["extra_files"])


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("detection", VOC | {f"p{number}.npy": "" for number in range(4)}),
        ("segmentation", {"Original/1.png": photo(1), "Ground Truth/1.png": Image.new("L", (64, 64))}),
        ("segmentation", {"default/1.png": photo(1), "defaultannot/1.png": Image.new("L", (64, 64))}),
        ("classification", {"face/1.png": photo(1), "mask/1.png": photo(2)}),
    ],
)
def test_the_task_is_recognised_and_its_labels_are_read(tmp_path, task, files):
    assert recognise(write(tmp_path, files), None, {}, DataLimits())[0] == task
    assert all(sample.label for sample in check_dataset(tmp_path, task).manifest.samples)


def test_a_query_that_is_a_reference_is_left_out(tmp_path):
    files = {"reference/a/1.png": photo(1), "query/a/2.png": photo(1), "query/a/3.png": photo(3)}
    checked = check_dataset(write(tmp_path, files), "retrieval")
    assert splits(checked) == {"reference/a/1.png": "reference", "query/a/3.png": "val"}


def test_clips_that_number_their_copied_frames_alike_still_get_a_val(tmp_path):
    frames = {
        f"{'ab'[n % 2]}/{at}_jpg.rf.abcdef{n}.png": photo(n).resize((64 + at, 64)) for n in range(8) for at in range(6)
    }
    checked = classify(tmp_path, frames)
    assert {sample.label["class"] for sample in checked.manifest.samples if sample.split == "val"} == {"a", "b"}


def test_unlabelled_copies_of_scored_images_are_found(tmp_path):
    copies = {"same.png": photo(1), "small.jpg": photo(1).resize((48, 48)), "b_rot15.png": photo(2).rotate(15)}
    files = {f"unlabelled/{name}": image for name, image in (copies | {"c.png": photo(4)}).items()}
    samples = classify(tmp_path, files | {"val/cat/a.png": photo(1), "val/dog/b.png": photo(2)}).manifest.samples
    unlabelled, val = ([sample for sample in samples if sample.split == split] for split in ("unlabelled", "val"))
    assert [sample.key for sample in without_copies(unlabelled, val)] == ["unlabelled/c.png"]
