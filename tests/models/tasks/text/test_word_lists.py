"""List files and LMDB, as people save them, give each image its text unchanged or say why they can't."""

import io

import lmdb
import pytest

from models.actions.check import check_dataset
from models.data.dataset import Dataset
from tests.support.jobs import Yard
from tests.support.labels import write
from tests.support.writing import word

TEXTS = {"w1.png": "café", "w 2.png": "1,234.00", "w3.png": 'a "B" c', "w4.png": "007"}
TABS = 'w1.png\tcafé\nw 2.png\t1,234.00\nw3.png\ta "B" c\nw4.png\t007\n'
COMMAS = 'w1.png,café\nw 2.png,"1,234.00"\nw3.png,"a ""B"" c"\nw4.png,007\n'


def check(root, files, images=tuple(f"crops/{name}" for name in TEXTS), format=None):
    write(root, {name: word("1", name) for name in images} | files)
    return check_dataset(root, "text_recognition", format)


def texts(checked):
    return {
        sample.key.removeprefix("crops/"): sample.label["text"] for sample in checked.manifest.samples if sample.label
    }


def warned(checked):
    return {finding.code: finding for finding in checked.findings if finding.severity != "info"}


SAVED = {
    "tabs": TABS,
    "spaces": TABS.replace("\t", "  "),
    "windows": ("\ufeff" + TABS.replace("\n", "\r\n")).encode(),
    "utf-16": TABS.encode("utf-16"),
    "decomposed": TABS.replace("é", "e\u0301"),
    "backslashes": TABS.replace("w", "C:\\ocr\\Crops\\W").replace(".png", ".PNG"),
    "no suffixes": TABS.replace("w1.png", "w1").replace("w4.png", "w4"),
    "titles and gaps": f"Words of May\n\nfile\ttext\n{TABS}\t\n\n",
    "spreadsheet tabs": COMMAS.replace("png,", "png\t"),
    "csv": f"filename,words\n{COMMAS}",
    "unquoted commas": TABS.replace("\t", ","),
    "semicolons": COMMAS.replace("png,", "png;").replace('"1,234.00"', "1,234.00").replace("\n", ";;\n"),
    "icdar": 'w1.png, "café"\nw 2.png, "1,234.00"\nw3.png, "a \\"B\\" c"\nw4.png, "007"\n',
    "text first": 'Text;By;Image\ncafé;x;w1.png\n1,234.00;x;w 2.png\n"a ""B"" c";x;w3.png\n007;x;w4.png\n',
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_every_way_of_saving_a_list_gives_the_same_texts(tmp_path, content):
    checked = check(tmp_path, {"gt.txt": content})
    assert texts(checked) == TEXTS
    assert not warned(checked)


def test_punctuation_at_the_start_of_a_text_is_kept(tmp_path):
    checked = check(tmp_path, {"gt.txt": 'w1.png ,5\nw3.png "HI"\nw4.png #1\nw 2.png "\n'})
    assert texts(checked) == {"w1.png": ",5", "w3.png": '"HI"', "w4.png": "#1", "w 2.png": '"'}


@pytest.mark.parametrize(
    ("files", "code", "named"),
    [
        ({"gt.txt": "w1.png\ta\t0.9\nw3.png\tb\t0.8\n"}, "ambiguous_list", "title row"),
        ({"gt.txt": "w1.png\ta\tchecked\nw3.png\tb\n"}, "ambiguous_list", "title row"),
        ({"gt.csv": "w1.png,a,checked\nw3.png,b,\n"}, "ambiguous_list", "title row"),
        ({"gt.csv": "image,text,by\nw1.png,1,5,me\n"}, "ambiguous_list", "Line 2"),
        ({"gt.csv": 'w1.png,"two\nlines"\nw3.png,b\n'}, "bad_line", "line 1 of gt.csv"),
        ({"gt.csv": "image,text,split\nw1.png,a,spare\n"}, "bad_split", "'spare'"),
        ({"gt.txt": "w1.png\tExit\n", "gt_new.txt": "w1.png\texit\n"}, "conflicting_labels", "Line 1 of gt_new.txt"),
    ],
)
def test_a_list_with_two_readings_is_refused(tmp_path, files, code, named):
    checked = check(tmp_path, files)
    assert (checked.manifest, checked.findings[0].code) == (None, code)
    assert named in checked.findings[0].message


def test_a_column_of_splits_is_not_taken_for_texts(tmp_path):
    assert texts(check(tmp_path, {"gt.csv": "filename,split\nw1.png,train\nw3.png,val\n"})) == {}


def test_splits_may_number_their_images_alike(tmp_path):
    lists = {"train/gt.txt": "1.png a\n2.png b\n", "Validation/gt.txt": "1.png b\n2.png a\n"}
    checked = check(tmp_path, lists, ["train/images/1.png", "train/images/2.png", "Validation/images/1.png"])
    found = [(sample.split, sample.label["text"]) for sample in checked.manifest.samples]
    assert found == [("val", "b"), ("train", "a"), ("train", "b")]
    assert "Line 2 of Validation/gt.txt" in warned(checked)["missing_image"].message


def test_images_without_text_are_kept_for_infer_and_damaged_ones_are_named(tmp_path):
    checked = check(tmp_path, {"gt.txt": "w1.png\ta\nw3.png\t\nw4.png\tb\n", "crops/w4.png": b"\x89PNG"})
    assert checked.manifest.splits() == {"train": 1, "unlabelled": 2}
    assert warned(checked)["corrupt_image"].file == "crops/w4.png"


def test_the_alphabet_comes_from_the_texts_with_their_case_and_spaces(tmp_path):
    assert check(tmp_path, {"gt.txt": "w1.png\tb a\nw3.png\tB\n"}).manifest.classes == [" ", "B", "a", "b"]


@pytest.mark.parametrize("listed", ["z\r\nb\r\n,\r\n", 'character\nz\nb\n","\n', "zb,\n"])
def test_a_character_list_sets_the_order_and_what_it_lacks_is_named(tmp_path, listed):
    checked = check(tmp_path, {"gt.txt": "w1.png\tb\nw3.png\tab\n", "character_list": listed})
    assert checked.manifest.classes == ["z", "b", ",", "a"]
    assert warned(checked)["unknown_character"].file == "crops/w3.png"


def write_database(folder, labels):
    folder.mkdir(parents=True)
    with lmdb.open(str(folder)) as database, database.begin(write=True) as records:
        records.put(b"num-samples", str(len(labels)).encode())
        for number, label in enumerate(labels, 1):
            word(label, f"{folder.name}{number}").save(encoded := io.BytesIO(), "PNG")
            records.put(b"image-%09d" % number, encoded.getvalue())
            records.put(b"label-%09d" % number, label.encode())


def test_lmdb_gives_each_image_and_leaves_the_folder_as_it_was(tmp_path):
    write_database(tmp_path / "data/train/lmdb", ["é 1", "77"])
    write_database(tmp_path / "data/val/lmdb", ["7"])
    before = sorted((tmp_path / "data").rglob("*"))
    dataset = Dataset(Yard(tmp_path / "yard", tmp_path / "data", "text_recognition").dataset)
    assert (dataset.manifest.format, dataset.manifest.splits()) == ("lmdb", {"train": 2, "val": 1})
    first = dataset.split("train")[0]
    assert (first.key, first.label) == ("train/lmdb/data.mdb/image-000000001", {"text": "é 1"})
    assert dataset.picture(first).tobytes() == word("é 1", "lmdb1").tobytes()
    assert sorted((tmp_path / "data").rglob("*")) == before


@pytest.mark.parametrize("kept", [0, 0.3, 0.8])
def test_a_database_that_was_cut_short_is_refused(tmp_path, kept):
    write_database(tmp_path / "train", ["17OX"] * 20)
    file = tmp_path / "train/data.mdb"
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    finding = check_dataset(tmp_path, "text_recognition").findings[0]
    assert (finding.code, finding.file) == ("corrupt_database", "data.mdb")
    assert str(tmp_path) not in finding.message


def test_lists_come_before_a_database_unless_the_format_says_otherwise(tmp_path):
    write_database(tmp_path / "lmdb", ["X"])
    assert texts(check(tmp_path, {"gt.txt": TABS})) == TEXTS
    assert list(texts(check(tmp_path, {}, format="lmdb")).values()) == ["X"]
