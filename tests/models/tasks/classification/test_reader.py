import pytest

from models.actions.check import check_dataset
from tests.support.pictures import COLOURS, blob


def check(root, images, texts=None, **arguments):
    for name in images:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        blob(COLOURS["red"], name).save(root / name)
    for name, text in (texts or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return check_dataset(root, "classification", **arguments)


def placed(checked):
    assert checked.manifest, checked.findings
    return sorted((sample.split, sample.label and sample.label["class"]) for sample in checked.manifest.samples)


def codes(checked):
    return [finding.code for finding in checked.findings]


PETS = [("train", "cat"), ("train", "dog"), ("val", "cat"), ("val", "dog")]


@pytest.mark.parametrize(
    "layout",
    ["{split}/{name}/1.png", "pets/v2/{split}/{name}/1.JPG", "{name}/{split}/1.png", "{split}/images/{name}/x/1.png"],
)
@pytest.mark.parametrize("val", ["val", "valid", "Validation"])
def test_class_folders_are_read_however_they_nest(tmp_path, layout, val):
    images = [layout.format(split=split, name=name) for split in ("train", val) for name in ("cat", "dog")]
    assert placed(check(tmp_path, images)) == PETS


def test_a_class_may_be_called_train(tmp_path):
    images = [f"{name}/{number}.png" for name in ("bus", "car", "train") for number in range(2)]
    assert check(tmp_path, images).manifest.classes == ["bus", "car", "train"]


def test_a_made_split_is_stratified_and_ignores_names(tmp_path):
    images = [f"cat/{number}.png" for number in range(10)] + [f"dog/{number}.png" for number in range(5)]
    first = check(tmp_path, images)
    assert [place for place in placed(first) if place[0] == "val"] == [("val", "cat")] * 2 + [("val", "dog")]
    for name in images:
        (tmp_path / name).rename((tmp_path / name).with_stem(f"renamed{hash(name)}"))
    splits = [
        {sample.main.sha256: sample.split for sample in each.manifest.samples} for each in (first, check(tmp_path, []))
    ]
    assert splits[0] == splits[1]


def test_a_test_split_stays_apart_and_loose_images_are_unlabelled(tmp_path):
    images = [f"{split}/{name}/1.png" for split in ("train", "val") for name in ("cat", "dog")]
    checked = check(tmp_path, [*images, "test/cat/1.png", "unlabelled/1.png"])
    assert checked.manifest.splits() == {"train": 2, "val": 2, "test": 1, "unlabelled": 1}


def test_a_flat_folder_is_a_dataset_for_infer(tmp_path):
    assert placed(check(tmp_path, ["photos/1.png", "photos/2.png"])) == [("unlabelled", None)] * 2


def test_companion_files_never_become_samples_classes_or_the_root(tmp_path):
    junk = dict.fromkeys(["pets/train/cat/._1.png", ".DS_Store", "__MACOSX/pets/train/cat/1.png"], b"\0\5")
    checked = check(tmp_path, [f"pets/{split}/{name}/1.png" for split, name in PETS], junk)
    assert (placed(checked), checked.findings) == (PETS, [])


LISTED = ["images/a 1.png", "images/b.png", "images/c.png", "images/d.png"]


@pytest.mark.parametrize(
    "texts",
    [
        {"train.txt": "images/a 1.png cat\nimages/b.png dog\n", "val.txt": "c.png cat\nd.png dog"},
        {"train.txt": "a 1.png 0\nb.png 1\n", "val.txt": "c.png 0\nd.png 1\n", "classes.txt": "cat\ndog\n"},
        {"train.txt": "a 1.png\t1\nb.png\t2\n", "val.txt": "c.png\t1\nd.png\t2\n", "classes.txt": "cat\r\ndog\r\n\r\n"},
        {"labels.csv": "file,label,split\na 1.png,cat,train\nb.png,dog,train\nc.png,cat,valid\nd.png,Dog ,val\n"},
        {
            "train.csv": "Pets;\n;\nImage;Class\nimages\\a 1.png;cat\nb.PNG;dog\n".encode("utf-16"),
            "val.csv": "c;cat\nd;dog",
        },
        {
            "train.csv": "filename, cat, dog\na 1.png, 1, 0\nb.png, 0, 1\n",
            "val.csv": "filename,cat,dog\nc.png,1,0\nd.png,0,1",
        },
    ],
)
def test_list_files_are_read_as_people_write_them(tmp_path, texts):
    checked = check(tmp_path, LISTED, texts)
    assert (checked.manifest.format, placed(checked)) == ("list", PETS)


def test_the_class_list_gives_the_order_and_keeps_accents(tmp_path):
    texts = {"train.txt": "b.png 0\nc.png 1\n", "classes.txt": "thé\r\ncafé\r\n".encode("utf-8-sig")}
    assert check(tmp_path, LISTED[1:3], texts).manifest.classes == ["thé", "café"]


@pytest.mark.parametrize(
    ("texts", "code", "words"),
    [
        ({"train.txt": "b.png 0\nc.png 7\n", "classes.txt": "cat\ndog\n"}, "unknown_class", "Line 2 of train.txt"),
        ({"train.txt": "b.png cat\nb.png dog\n"}, "conflicting_labels", "Line 2 of train.txt"),
        ({"train.csv": "b.png,cat,indoor\nc.png,dog,garden\n"}, "ambiguous_list", "title row"),
        ({"train.txt": "b.png 0\n", "classes.txt": "cat\ncat\n"}, "duplicate_class", "twice"),
    ],
)
def test_a_list_that_could_be_misread_is_refused_with_the_place(tmp_path, texts, code, words):
    checked = check(tmp_path, LISTED, texts)
    assert (checked.manifest, checked.findings[0].code) == (None, code)
    assert words in checked.findings[0].message


def test_a_missing_image_is_named_with_its_line(tmp_path):
    checked = check(tmp_path, LISTED[1:3], {"train.txt": "b.png cat\ngone.png cat\nc.png dog\n"})
    assert "Line 2 of train.txt" in next(each.message for each in checked.findings if each.code == "missing_image")


@pytest.mark.parametrize("texts", [{}, {"notes.txt": "hello"}, {"cat/1.png": "not a picture", "dog/1.png": ""}])
def test_no_usable_data_is_invalid(tmp_path, texts):
    checked = check(tmp_path, [], texts)
    assert (checked.manifest, codes(checked)[0]) == (None, "no_usable_data")


def test_leaks_and_imbalance_are_reported(tmp_path):
    check(tmp_path, [*(f"train/cat/{number}.png" for number in range(11)), "train/dog/1.png", "val/dog/1.png"])
    checked = check(tmp_path, [], {"val/cat/copy.png": (tmp_path / "train/cat/3.png").read_bytes()})
    assert sorted(codes(checked)) == ["class_imbalance", "split_leak"]


def test_a_link_out_of_the_folder_is_not_followed(tmp_path):
    check(tmp_path, ["private.png", "data/cat/1.png", "data/dog/1.png"])
    (tmp_path / "data/cat/2.png").symlink_to(tmp_path / "private.png")
    checked = check(tmp_path / "data", [])
    assert [sample.key for sample in checked.manifest.samples] == ["cat/1.png", "dog/1.png"]
    assert "unreadable_entry" in codes(checked)
