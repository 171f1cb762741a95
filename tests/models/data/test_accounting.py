"""Every file of an upload is used or reported, and labels that were not read never pass unremarked."""

import json
import random

import pytest
from PIL import Image

from models.actions.check import check_dataset
from models.tasks import PIPELINES
from tests.support.datasets import generated
from tests.support.labels import PICTURE, found, refusal, write

A_PIPELINE_OF = {info.task.name: name for name, info in PIPELINES.items()}
PETS = {f"{name}/{name}{number}.png": PICTURE for name in ("cat", "dog") for number in range(2)}
PHOTOS = {f"photo{number}.png": PICTURE for number in range(4)}
STRAYS = ("{}.md", "{}.py", "{}.json", "{}.xml", "{}.csv", "{}.txt", "{}.xlsx", "{}.dng", "{}.zip", "{}.mat", "{}")


def check(root, files, task="classification", **options):
    return check_dataset(write(root, files), task, options=options)


@pytest.mark.parametrize("task", A_PIPELINE_OF)
def test_no_file_is_neither_used_nor_reported(tmp_path, task):
    """A file counts as used if a sample has it, or if the dataset is another without it."""
    rng, root = random.Random(task), generated(A_PIPELINE_OF[task], tmp_path)
    folders = sorted({path.parent for path in root.rglob("*") if path.is_file()} | {root})
    for number, pattern in enumerate(rng.choices(STRAYS, k=8)):
        folder = rng.choice([*folders, root / "more"])
        write(folder, {pattern.format(f"stray_{number}x"): "{}"})
    write(rng.choice(folders), {"stray.png": Image.new("RGB", (32, 32), "teal")})
    checked = check_dataset(root, task)
    assert checked.manifest, checked.findings[0]
    told = " ".join(f"{finding.file} {finding.message}" for finding in checked.findings)
    in_samples = {file.path for file in checked.manifest.files()}
    names = [path.relative_to(root).as_posix() for path in sorted(root.rglob("*")) if path.is_file()]
    silent = [name for name in names if name not in in_samples and name not in told]
    assert not [name for name in silent if "stray" in name]
    for name in rng.sample(silent, min(1, len(silent))):
        assert check_dataset(root, task, options={"exclude": [name]}).manifest != checked.manifest, name


def test_documents_and_scripts_are_one_info(tmp_path):
    extras = {"README.md": "# Pets", "LICENSE": "MIT", "tools/fetch.py": "", "md5sums.txt": "0f cat/cat0.png"}
    (finding,) = (each for each in check(tmp_path, PETS | extras).findings if each.code != "split_made")
    assert (finding.severity, finding.code) == ("info", "extra_files")
    assert all(name in finding.message for name in extras)


UNKNOWN_LABELS = {
    "for each image": {name.replace(".png", ".yml"): "kind: cat" for name in PHOTOS},
    "that mentions the images": {"export.jsonl": "\n".join(json.dumps({"ref": name, "is": "cat"}) for name in PHOTOS)},
    "that an export left empty": {"export.json": ""},
    "in a workbook": {"sheet.xlsx": b"PK"},
    "named like labels": {"ground_truth.json": "[0, 1, 0, 1]"},
    "that names other images": {"train.txt": "a.png cat\nb.png dog"},
}


@pytest.mark.parametrize("task", ["classification", "retrieval", "text_detection", "text_recognition"])
@pytest.mark.parametrize("labels", UNKNOWN_LABELS.values(), ids=UNKNOWN_LABELS)
def test_images_whose_labels_were_not_read_are_refused_unless_those_are_excluded(tmp_path, task, labels):
    assert refusal(check(tmp_path, PHOTOS | labels, task), "unread_labels").file == min(labels)
    checked = check(tmp_path, {}, task, exclude=[f"*.{min(labels).partition('.')[2]}"])
    assert checked.manifest.splits() == {"unlabelled": 4}
    assert found(checked, "excluded_files")[0].file == min(labels)


def test_a_version_whose_labels_were_not_read_is_refused(tmp_path):
    base = check(tmp_path / "base", PETS).manifest
    changes = write(tmp_path / "new", {"fixes.jsonl": '{"ref": "cat0.png", "is": "dog"}', "cat0.png": PICTURE})
    assert refusal(check_dataset(changes, "classification", base=base), "unread_labels").file == "fixes.jsonl"


def test_unread_labels_beside_class_folders_are_one_warning(tmp_path):
    checked = check(tmp_path, PETS | {name.replace(".png", ".xml"): "<pose/>" for name in PETS})
    (finding,) = found(checked, "unread_labels")
    assert (checked.manifest.classes, finding.severity) == (["cat", "dog"], "warning")
    assert "cat/cat0.xml, cat/cat1.xml, dog/dog0.xml, dog/dog1.xml" in finding.message


def test_an_image_with_unread_labels_is_not_taken_for_background(tmp_path):
    files = PHOTOS | {"photo0.txt": "4,4,60,4,60,20,4,20,exit", "photo1.txt": "", "photo1.xml": "<word/>"}
    assert (
        "photo1.png would be learnt as background"
        in refusal(check(tmp_path, files, "text_detection"), "unread_labels").message
    )


@pytest.mark.parametrize("task", ["classification", "retrieval"])
@pytest.mark.parametrize("name", ["fox/1.png", "fox/1.dng"])
def test_a_class_that_loses_all_its_files_is_named_with_them(tmp_path, task, name):
    (finding,) = found(check(tmp_path, PETS | {name: b"no picture"}, task), "empty_class")
    assert (finding.severity, finding.file) == ("warning", name)
    assert "'fox'" in finding.message


def test_losing_one_of_two_classes_is_refused(tmp_path):
    checked = check(tmp_path, PETS | {"fox/1.png": b"no picture"}, exclude=["dog"])
    assert refusal(checked, "empty_class").file == "fox/1.png"


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    ("task", "name", "content", "words"),
    [
        ("classification", "train.txt", lambda: "photo0.png " + "a" * 2**22, "Line 1 of train.txt is over 4 MiB"),
        ("text_detection", "photo0.txt", lambda: "\r" + "1," * 2**22, "Line 2 of photo0.txt is over 4 MiB"),
        ("classification", "train.txt", lambda: "photo0.png " + "a" * 256, "class name of 256 characters"),
        ("retrieval", "class_map.yaml", lambda: "a: " + nested(64), "more than 64 levels"),
        ("retrieval", "class_map.yaml", lambda: "a: b\n" * 2**20, "over 4 MiB"),
        ("detection", "a.json", lambda: f'{{"images": [], "categories": [], "info": {nested(900)}}}', "64 levels"),
    ],
)
def test_a_label_file_beyond_a_limit_is_refused_by_name(tmp_path, task, name, content, words):
    checked = check(tmp_path, PHOTOS | {name: content()}, task)
    assert (checked.manifest, checked.findings[0].file) == (None, name)
    assert words in checked.findings[0].message
