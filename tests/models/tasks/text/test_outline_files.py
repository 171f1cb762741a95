"""Files of outlines, as people save them, give the same regions or say why they can't."""

import pytest

from models.actions.check import check_dataset
from tests.support.labels import write
from tests.support.writing import page

CLEAN = "4,4,60.5,4,60.5,20,4,20,café, bar\n4,30,60,30,60,44,4,44,###\n70,4,90,4,90,20,70,20,12,50\n"
REGIONS = [
    {"points": [[4, 4], [60.5, 4], [60.5, 20], [4, 20]], "ignore": False},
    {"points": [[4, 30], [60, 30], [60, 44], [4, 44]], "ignore": True},
    {"points": [[70, 4], [90, 4], [90, 20], [70, 20]], "ignore": False},
]


def check(root, files, images=("img/a.jpg",), **options):
    write(root, {name: page(name)[0] for name in images} | files)
    return check_dataset(root, "text_detection", options=options)


def regions(checked):
    return checked.manifest.samples[0].label["regions"]


def warned(checked):
    return [finding.code for finding in checked.findings if finding.severity != "info"]


SAVED = {
    "clean": CLEAN,
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", " \n\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "titles and empty cells": "x1,y1,x2,y2,x3,y3,x4,y4,text\n,,,\n" + CLEAN.replace("\n", ",,\n"),
    "quoted cells": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "one cell a line": '"' + CLEAN.strip().replace("\n", '"\n"') + '"',
    "a script before the text": CLEAN.replace("###", "Latin,###"),
    "a star": CLEAN.replace("###", "*"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_every_way_of_saving_outlines_gives_the_same_regions(tmp_path, content):
    checked = check(tmp_path, {"gt/gt_a.txt": content})
    assert regions(checked) == REGIONS
    assert not warned(checked)


@pytest.mark.parametrize(
    ("image", "label", "split"),
    [
        ("train/img/a.jpg", "train/gt/gt_a.txt", "train"),
        ("Valid/img/A.JPG", "Valid/gt/GT_a.TXT", "val"),
        ("val/a.rf.7.jpg", "val/gt_a.txt", "val"),
        ("images/val/é.jpg", "labels/val/e\u0301.txt", "val"),
        ("ch4_test_images/img_1.jpg", "Challenge4_Test_Task1_GT/gt_img_1.txt", "test"),
    ],
)
def test_an_image_finds_its_label_file_and_its_split(tmp_path, image, label, split):
    (sample,) = check(tmp_path, {label: CLEAN}, [image]).manifest.samples
    assert (sample.label["regions"], sample.split) == (REGIONS, split)


def test_an_image_never_takes_the_labels_of_its_namesake_in_another_split(tmp_path):
    files = {"train/gt/gt_1.txt": CLEAN, "train/gt/gt_2.txt": CLEAN, "val/gt/gt_2.txt": ""}
    checked = check(tmp_path, files, ["train/img/1.jpg", "val/img/1.jpg", "val/img/2.jpg"])
    assert [sample.label for sample in checked.manifest.samples] == [{"regions": REGIONS}, None, {"regions": []}]
    assert warned(checked) == ["missing_image", "unlabelled_images"]


def test_a_list_file_pairs_images_with_label_files_of_any_name(tmp_path):
    checked = check(tmp_path, {"val.txt": "/mnt/ocr/img/a.jpg\t/mnt/ocr/notes/first.txt\n", "notes/first.txt": CLEAN})
    assert (regions(checked), checked.manifest.splits()) == (REGIONS, {"val": 1})


def test_uber_files_drop_two_numbers_and_ignore_phrases(tmp_path):
    checked = check(
        tmp_path, {"gt/truth_a.txt": "4 4 60.5 4 60.5 20 4 20 0 0\tOPEN\tx\n4 30 60 30 60 44 4 44 0 0\tA B\n"}
    )
    assert (checked.manifest.format, regions(checked)) == ("uber", REGIONS[:2])


def test_longer_outlines_are_recognised_and_the_option_overrules(tmp_path):
    files = {"gt/gt_a.txt": "4,10,30,4,60,10,60,24,30,18,4,24,1999\n"}
    assert regions(check(tmp_path, files))[0]["points"] == [[4, 10], [30, 4], [60, 10], [60, 24], [30, 18], [4, 24]]
    assert len(regions(check(tmp_path, files, polygons=False))[0]["points"]) == 4


def test_faulty_outlines_are_mended_or_named_and_the_rest_stay(tmp_path):
    lines = [
        "4,4,60,4,4,20,60,20,corners in reading order",
        "80,50,120,50,120,60,80,60,over the edge",
        "4,30,60,30,60,44,4,44,fine",
        "4,4,4,4,4,20,4,20,no area",
        "200,4,260,4,260,20,200,20,outside",
        "4,4,60,4,nan,20,4,20,no number",
    ]
    checked = check(tmp_path, {"gt/gt_a.txt": "\n".join(lines)})
    assert [sorted(region["points"]) for region in regions(checked)[:2]] == [
        [[4, 4], [4, 20], [60, 4], [60, 20]],
        [[80, 50], [80, 60], [96, 50], [96, 60]],
    ]
    messages = [finding.message.lower() for finding in checked.findings if finding.severity == "warning"]
    assert len(regions(checked)) == 3
    assert [f"line {number} " in message for number, message in zip((4, 5, 6), messages, strict=True)] == [True] * 3


@pytest.mark.parametrize(
    ("files", "images", "code"),
    [
        ({"labels/a.txt": "0 0.5 0.5 0.2 0.1\n"}, ["img/a.jpg"], "bad_labels"),
        ({"gt/gt_a.txt": "0.1,0.1,0.5,0.1,0.5,0.2,0.1,0.2,OPEN\n"}, ["img/a.jpg"], "bad_labels"),
        ({"gt/gt_a.txt": CLEAN}, ["img/a.1.jpg", "img/a.2.jpg"], "ambiguous_labels"),
        ({"old/gt_a.txt": CLEAN, "new/gt_a.txt": CLEAN}, ["img/a.jpg"], "ambiguous_labels"),
    ],
)
def test_labels_that_cannot_be_trusted_are_refused(tmp_path, files, images, code):
    checked = check(tmp_path, files, images)
    assert (checked.manifest, checked.findings[0].code) == (None, code)
