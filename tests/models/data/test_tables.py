"""One grammar for tables and class lists, in every task that reads them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.actions.check import check_dataset
from models.data.tables import content_lines, read_table
from tests.support.labels import PICTURE, boxes, found, kitti, refusal, splits, write

PICTURES = dict.fromkeys(["a.png", "b.png", "c.png"], PICTURE)
SPLITS = {"a.png": "train", "b.png": "val", "c.png": "test"}
COLUMNS = {
    "classification": ("image,label", "{},x"),
    "text_recognition": ("image,text", "{},x"),
    "inspection": ("image,golden,label", "{},golden/g.png,x"),
}
LIST_TASKS = pytest.mark.parametrize("task", COLUMNS)


def check(root, task, files):
    return check_dataset(write(root, PICTURES | files), task)


def table_with(task, title, last_cells):
    header, row = COLUMNS[task]
    rows = [f"{row.format(name)},{cell}" for name, cell in zip(PICTURES, last_cells, strict=True)]
    text = "\n".join([f"{header},{title}", *rows] if title else rows)
    return {"labels.csv": text} | ({"golden/g.png": PICTURE} if task == "inspection" else {})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text('aé猫,;|"# \n1', max_size=6).map(lambda text: f"x{text}x"), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_what_a_csv_writer_writes_is_read_back(notes, delimiter, quoting, has_header):
    notes = [note.replace("\n", "x\nx") for note in notes]
    rows = [[f"{number}.png", note, "end"] for number, note in enumerate(notes)]
    titles = ["image", "label", "by"] * has_header
    csv.writer(saved := io.StringIO(), delimiter=delimiter, quoting=quoting, lineterminator="\n").writerows(
        [titles, *rows]
    )
    lines = content_lines(saved.getvalue())
    table = read_table("t.csv", lines, lambda cells: cells[0].endswith(".png"), ["image", "label"])
    assert (table.titles, [row.cells for row in table.rows]) == (titles, rows)
    assert [row.line for row in table.rows] == [2 + at + "".join(notes[:at]).count("\n") for at in range(len(rows))]


@LIST_TASKS
@pytest.mark.parametrize("title", ["split", "partition", "dataset", "Usage", ""])
def test_a_column_of_split_names_gives_the_splits_whatever_its_title(tmp_path, task, title):
    checked = check(tmp_path, task, table_with(task, title, ["train", "Valid", "TEST"]))
    assert splits(checked) == SPLITS
    assert [list(sample.label.values()) for sample in checked.manifest.samples] == [["x"]] * 3


@pytest.mark.parametrize("task", ["classification", "text_recognition"])
def test_a_list_with_spaces_may_end_in_a_split(tmp_path, task):
    checked = check(tmp_path, task, {"list.txt": "a.png x y train\nb.png x y val\nc.png x y test"})
    assert splits(checked) == SPLITS
    assert [list(sample.label.values()) for sample in checked.manifest.samples] == [["x y"]] * 3


@pytest.mark.parametrize("text", ["a.png steam train\nb.png toy train", "a.png,train\nb.png,train"])
def test_a_word_that_is_a_split_or_a_label_is_refused_as_both(tmp_path, text):
    message = refusal(check(tmp_path, "classification", {"list.txt": text}), "ambiguous_list").message
    assert "'train' could be the split or belong to the label" in message


def test_a_class_called_train_is_no_split(tmp_path):
    checked = check(tmp_path, "classification", {"labels.csv": "a.png,train\nb.png,bus\nc.png,train"})
    assert checked.manifest.classes == ["bus", "train"]


@LIST_TASKS
def test_two_columns_of_splits_are_refused(tmp_path, task):
    files = table_with(task, "fold1,fold2", ["train,val", "val,train", "test,test"])
    assert "title `split`" in refusal(check(tmp_path, task, files), "ambiguous_list").message


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("classification", {"cat/a.png": PICTURE, "dog/b.png": PICTURE, "dog/c.png": PICTURE}),
        ("detection", PICTURES | {f"{stem}.txt": "0 .5 .5 .2 .2" for stem in "abc"}),
        ("text_detection", PICTURES | {f"gt_{stem}.txt": "4,4,60,4,60,20,4,20,a" for stem in "abc"}),
    ],
)
def test_a_table_of_splits_beside_other_labels_is_used(tmp_path, task, files):
    table = {"metadata.csv": "file,camera,phase\na.png,1,train\nb.png,1,val\nc.png,2,test"}
    assert list(splits(check_dataset(write(tmp_path, files | table), task)).values()) == ["train", "val", "test"]


def test_an_image_that_a_table_holds_out_is_never_trained_on(tmp_path):
    files = {"train/cat/a.png": PICTURE, "train/dog/b.png": PICTURE, "metadata.csv": "a.png,train\nb.png,test"}
    message = refusal(check_dataset(write(tmp_path, files), "classification"), "conflicting_splits").message
    assert "Line 2 of metadata.csv puts train/dog/b.png in test" in message


@LIST_TASKS
def test_a_note_may_hold_line_breaks(tmp_path, task):
    checked = check(tmp_path, task, table_with(task, "note", ['"one,\ntwo"', "", '"5"" wide"']))
    assert [list(sample.label.values()) for sample in checked.manifest.samples] == [["x"]] * 3


@pytest.mark.parametrize("task", ["classification", "inspection"])
def test_a_stray_quotation_mark_swallows_no_rows(tmp_path, task):
    checked = check(tmp_path, task, table_with(task, "note", ['"open', "", 'wide 5"']))
    assert "Line 2 of labels.csv" in refusal(checked, "bad_table").message


@LIST_TASKS
def test_a_list_that_is_not_unicode_is_refused(tmp_path, task):
    files = table_with(task, "note", ["kočka", "", ""])
    checked = check(tmp_path, task, files | {"labels.csv": files["labels.csv"].encode("cp1250")})
    assert refusal(checked, "bad_encoding").file == "labels.csv"


def test_columns_of_numbered_classes_are_not_the_column_called_class(tmp_path):
    table = "filename, Class 1, Class 2\na.png, 1, 0\nb.png, 0, 1\nc.png, 0, 1"
    assert check(tmp_path, "classification", {"_classes.csv": table}).manifest.classes == ["Class 1", "Class 2"]


def test_a_class_may_start_with_a_number_sign(tmp_path):
    text = "#old 0 0 0 1 1 9 9 0 0 0 0 0 0 0\n" + kitti(("#2 screw", 1, 2, 30, 40))
    checked = check(tmp_path, "detection", {"a.txt": text, "classes.txt": "#parts\n#2 screw\nnut"})
    assert (boxes(checked), checked.manifest.classes) == ({"a.png": [("#2 screw", 1, 2, 30, 40)]}, ["#2 screw", "nut"])
    assert not found(checked, "bad_labels")
