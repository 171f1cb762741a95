"""Folders and labels that could be read in two ways: the data decides, or the user does."""

import pytest

from models.actions.check import check_dataset
from tests.support.labels import PICTURE, found, refusal, write


def check(root, folders, files=None, format=None, base=None, **options):
    images = {f"{folder}/{number}.png": PICTURE for folder in folders for number in range(2)}
    return check_dataset(write(root, images | (files or {})), "classification", format, options, base=base)


def by_folder(checked):
    """Each folder's class."""
    assert checked.manifest, checked.findings[0]
    return {each.main.path.rpartition("/")[0]: each.label and each.label["class"] for each in checked.manifest.samples}


def by_file(checked):
    assert checked.manifest, checked.findings[0]
    return {each.key: each.label and each.label["class"] for each in checked.manifest.samples}


@pytest.mark.parametrize(
    "classes",
    [
        {"dataset/oak": "oak", "dataset/elm": "elm", "images": None},
        {"batch1/oak": "oak", "batch1/elm": "elm", "batch2/oak": "oak", "batch2/train": "train"},
        {"2024-05-01/oak": "oak", "2024-05-02/elm": "elm"},
        {"train/part1/oak": "oak", "train/part1/elm": "elm", "val/oak": "oak", "val/elm": "elm"},
        {"oak": "oak", "elm": "elm", "trees/oak": "oak", "trees/elm": "elm"},
        {"oak/monday": "oak", "oak/tuesday": "oak", "elm/monday": "elm"},
        {"oak": "oak", "oak/old": "oak", "elm": "elm"},
        {"oak": "oak", "elm": "elm", "assets": None},
        {"figure": "figure", "table": "table", "text": "text"},
    ],
)
def test_folders_that_only_wrap_or_sort_the_images_are_no_classes(tmp_path, classes):
    assert by_folder(check(tmp_path, classes)) == classes


@pytest.mark.parametrize(
    "folders",
    [
        ["north/oak", "north/elm", "south/oak", "south/elm"],
        ["trees/oak", "trees/elm", "shrubs/box", "shrubs/yew"],
        ["trees/oak", "trees/elm", "charts"],
        ["train/north/oak", "train/north/elm", "val/south/oak", "val/south/elm"],
    ],
)
def test_nested_folders_with_two_readings_need_the_option(tmp_path, folders):
    message = refusal(check(tmp_path, folders), "ambiguous_classes").message
    assert all(word in message for word in ("oak", "class_folder", folders[0].split("/")[-2]))
    inner = {folder: folder.split("/")[-1] for folder in folders}
    assert by_folder(check(tmp_path, [], class_folder="inner")) == inner
    outer = {folder: folder.split("/")[-2:][0] for folder in folders}
    assert by_folder(check(tmp_path, [], class_folder="outer")) == outer


@pytest.mark.parametrize(("names", "depth"), [("oak\nelm", 1), ("north\nsouth", 0)])
def test_a_list_of_classes_decides_between_nested_folders(tmp_path, names, depth):
    folders = ["north/oak", "north/elm", "south/oak"]
    assert by_folder(check(tmp_path, folders, {"classes.txt": names})) == {
        each: each.split("/")[depth] for each in folders
    }


def test_splits_below_wrapping_folders_are_kept(tmp_path):
    folders = [f"dataset/{split}/{name}" for split in ("train", "test") for name in ("oak", "elm")]
    samples = check(tmp_path, [*folders, "images"]).manifest.samples
    assert {each.key.rpartition("/")[0] for each in samples if each.split == "test"} == set(folders[2:])


@pytest.mark.parametrize(
    "classes",
    [
        {"tulips/monday": "tulips", "tulips/tuesday": "tulips"},
        {"tulips/red": "tulips", "tulips/white": "tulips"},
        {"upload/tulips/train": "tulips"},
        {"asters/train": "asters", "asters/val": "asters"},
        {"asters/monday": "asters", "asters/tuesday": "asters"},
        {"upload/tulips": "tulips", "upload/asters": "asters"},
        {"week2/asters": "asters", "week2/pinks": "pinks"},
        {"upload/train/asters": "asters", "upload/train/pinks": "pinks"},
    ],
)
def test_a_version_may_bring_one_class_in_subfolders(tmp_path, classes):
    base = check(tmp_path / "base", ["roses/old", "tulips/old"]).manifest
    version = by_folder(check(tmp_path / "new", classes, base=base))
    assert version == {"roses/old": "roses", "tulips/old": "tulips"} | classes


def test_a_version_of_unknown_nested_folders_names_both_readings(tmp_path):
    base = check(tmp_path / "base", ["roses", "tulips"]).manifest
    message = refusal(check(tmp_path / "new", ["asters/red", "asters/white"], base=base), "ambiguous_classes").message
    assert "(asters)" in message
    assert "(red, white)" in message


def table(titles, *rows):
    images = {f"{number}.png": PICTURE for number in range(len(rows))}
    return images | {"labels.csv": "\n".join([titles, *(f"{at}.png,{row}" for at, row in enumerate(rows))])}


@pytest.mark.parametrize("classes", [["Class 1", "Class 2", "Class 3"], ["0", "1", "2"], ["x", "y", "z"]])
@pytest.mark.parametrize(("yes", "no"), [("1", "0"), ("1.0", "0.0"), ("TRUE", "FALSE")])
def test_a_column_for_each_class_may_have_any_title(tmp_path, classes, yes, no):
    rows = [",".join(yes if column == row else no for column in range(3)) for row in range(3)]
    files = table(",".join(["filename", *classes, "note"]), *(f"{row},seen" for row in rows))
    checked = check(tmp_path, [], files | {"labels.csv": files["labels.csv"] + "\nTotal,1,1,1"})
    assert by_file(checked) == {f"{number}.png": name for number, name in enumerate(classes)}


@pytest.mark.parametrize(
    "labels",
    [
        ["rust", "scab", "rust scab"],
        ["rust", "healthy", "rust|scab"],
        ["rust", "healthy", '"rust, scab"'],
        ["rust", "healthy", "rust,scab"],
        ["rust", "healthy", "\"['rust', 'scab']\""],
        ["0", "1", "0 3"],
        ["haze", "wet road", "dry road", "dry haze road", "dry wet road"],
    ],
)
def test_several_labels_in_one_cell_are_refused(tmp_path, labels):
    finding = refusal(check(tmp_path, [], table("image,labels", *labels)), "several_labels")
    assert finding.file == "labels.csv"
    assert "multi-label" in finding.message


@pytest.mark.parametrize(
    ("labels", "files"),
    [
        (["apple", "apple scab", "apple black rot"], {}),
        (["red hat", "red bag", "blue hat", "blue bag", "tan hat", "tan bag"], {}),
        (["tench, Tinca tinca", "hen"], {}),
        (["hot", "dog", "hot dog"], {"classes.txt": "hot\ndog\nhot dog"}),
    ],
)
def test_a_class_may_have_several_words(tmp_path, labels, files):
    checked = check(tmp_path, [], table("image,label", *(f'"{label}"' for label in labels)) | files)
    assert list(by_file(checked).values()) == labels


def test_a_column_that_may_be_the_label_or_one_class_is_refused(tmp_path):
    assert refusal(check(tmp_path, [], table("file,x,y", "1,0", "0,1", "0,0")), "ambiguous_list").file == "labels.csv"


def test_a_table_that_contradicts_the_class_folders_needs_the_format(tmp_path):
    rows = "file,label\nshed/0.png,oak\nshed/1.png,elm\nyard/0.png,oak\nyard/1.png,elm"
    assert (
        refusal(check(tmp_path, ["shed", "yard"], {"metadata.csv": rows}), "ambiguous_classes").file == "metadata.csv"
    )
    assert list(by_file(check(tmp_path, [], format="list")).values()) == ["oak", "elm", "oak", "elm"]
    checked = check(tmp_path, [], format="folders")
    assert (checked.manifest.classes, found(checked, "unread_labels")[0].file) == (["shed", "yard"], "metadata.csv")
    agreeing = check(tmp_path, [], {"metadata.csv": "file,label\nshed/0.png,0\nyard/0.png,1"})
    assert (agreeing.manifest.classes, found(agreeing, "unread_labels")) == (["shed", "yard"], [])


def test_an_identity_is_not_named_after_a_camera(tmp_path):
    images = {f"train/{name}/cam{number}/1.png": PICTURE for name in ("anna", "ben") for number in (1, 2)}
    assert check_dataset(write(tmp_path, images), "re_identification").manifest.classes == ["anna", "ben"]
