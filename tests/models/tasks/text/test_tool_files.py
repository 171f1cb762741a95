"""PaddleOCR's lists and ICDAR 2013's boxes, and every format of text written and read back."""

import json
import random

import pytest

from models.actions.check import check_dataset
from models.actions.recognise import recognise
from models.core.contract import DataLimits
from models.core.errors import DataError
from tests.support.labels import PICTURE, found, refusal, write

WORDS = ["EXIT", "2013", "1,250", "café", "a b", "5 6 7 8", "it's", "出口", "[1]", "x;y"]


def corners(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def paddle(pages):
    def region(box, word):
        return {"transcription": word.strip("#"), "points": corners(*box), "difficult": word == "###"}

    rows = {name: json.dumps([region(*each) for each in page], ensure_ascii=False) for name, page in pages.items()}
    return {"Label.txt": "".join(f"scans/{name}.png\t{row}\n" for name, row in rows.items())}


def file_for_each(line):
    return lambda pages: {f"gt_{name}.txt": "\n".join(line(*each) for each in page) for name, page in pages.items()}


WRITERS = {
    "paddleocr": paddle,
    "icdar 2015": file_for_each(lambda box, word: ",".join([*(f"{x},{y}" for x, y in corners(*box)), word])),
    "icdar 2013 train": file_for_each(lambda box, word: f'{" ".join(map(str, box))} "{word}"'),
    "icdar 2013 test": file_for_each(lambda box, word: f'{", ".join(map(str, box))}, "{word}"'),
}


def labels(checked):
    assert checked.manifest, checked.findings[0]
    return {sample.key: sample.label for sample in checked.manifest.samples}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("format", WRITERS)
def test_outlines_are_recognised_and_read_back_as_written(tmp_path, format, seed):
    rng = random.Random(seed)

    def region():
        left, top = rng.randrange(50), rng.randrange(25)
        return (left, top, left + rng.randint(5, 50), top + rng.randint(5, 25)), rng.choice([*WORDS, "###", "###"])

    pages = {f"page {number}": [region() for _ in range(number)] for number in range(5)}
    write(tmp_path / "scans", {f"{name}.png": PICTURE for name in pages} | WRITERS[format](pages))
    assert recognise(tmp_path, None, {}, DataLimits())[0] == "text_detection"
    assert labels(check_dataset(tmp_path, "text_detection")) == {
        f"{name}.png": {"regions": [{"points": corners(*box), "ignore": word == "###"} for box, word in page]}
        for name, page in pages.items()
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("line", ["{}\t{}", "{} {}", '{},"{}"'])
def test_texts_are_read_back_as_written(tmp_path, line, seed):
    texts = {f"w{number}.png": word for number, word in enumerate(random.Random(seed).sample(WORDS, 6))}
    write(tmp_path, dict.fromkeys(texts, PICTURE) | {"gt.txt": "\n".join(line.format(*row) for row in texts.items())})
    assert labels(check_dataset(tmp_path, "text_recognition")) == {name: {"text": text} for name, text in texts.items()}


PAGE = {"a.png": PICTURE, "fileState.txt": "scans/a.png\t1\n"} | paddle({"a": [((5, 5, 60, 25), "AB")]})
CROPS = {f"crop_img/a_crop_{number}.png": PICTURE for number in range(2)}
CROPS["rec_gt.txt"] = "crop_img/a_crop_0.png\tAB\ncrop_img/a_crop_1.png\tBC\n"


def test_each_task_takes_its_own_part_of_a_ppocrlabel_folder(tmp_path):
    write(tmp_path / "scans", PAGE | CROPS | {"Cache.cach": PAGE["Label.txt"]})
    pages, words = (check_dataset(tmp_path, task) for task in ("text_detection", "text_recognition"))
    assert labels(pages) == {"a.png": {"regions": [{"points": corners(5, 5, 60, 25), "ignore": False}]}}
    assert labels(words) == {"crop_img/a_crop_0.png": {"text": "AB"}, "crop_img/a_crop_1.png": {"text": "BC"}}
    assert {finding.severity for finding in pages.findings + words.findings} == {"info"}
    with pytest.raises(DataError, match=r"text_detection .* and text_recognition"):
        recognise(tmp_path, None, {}, DataLimits())


def test_outlines_alone_are_no_dataset_for_text_recognition(tmp_path):
    assert refusal(check_dataset(write(tmp_path, PAGE), "text_recognition"), "wrong_task").file == "Label.txt"


def test_a_damaged_line_of_a_list_costs_only_its_image(tmp_path):
    files = PAGE | {"b.png": PICTURE, "Label.txt": PAGE["Label.txt"] + 'b.png\t[{"points": [[1, 2], [3'}
    checked = check_dataset(write(tmp_path, files), "text_detection")
    assert labels(checked)["b.png"] is None
    assert "Line 2" in found(checked, "bad_line")[0].message


def test_a_list_that_labels_no_image_is_refused(tmp_path):
    checked = check_dataset(write(tmp_path, {"b.png": PICTURE, "Label.txt": PAGE["Label.txt"]}), "text_detection")
    assert refusal(checked, "unread_labels").file == "Label.txt"


def test_boxes_with_a_width_and_a_height_are_refused(tmp_path):
    files = {"a.png": PICTURE, "gt_a.txt": '5 5 30 10 "IN"\n60 30 30 10 "OUT"'}
    assert (
        "Line 2 of gt_a.txt" in refusal(check_dataset(write(tmp_path, files), "text_detection"), "bad_labels").message
    )


def test_an_image_whose_lines_cannot_be_read_is_no_background(tmp_path):
    files = {"a.png": PICTURE, "gt_a.txt": '5 5 30 10 "IN"', "b.png": PICTURE, "gt_b.txt": "OUT at the top left"}
    assert labels(check_dataset(write(tmp_path, files), "text_detection"))["b.png"] is None
