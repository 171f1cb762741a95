"""Encodings, JSON and YAML: each is read in one way, or refused with the place and the fix."""

import os

import pytest
from PIL import Image

from models.actions.check import check_dataset
from models.core.errors import SpecError
from models.data.documents import load_json, load_yaml
from models.tasks import TASKS, complete_options
from tests.support.labels import PICTURE, check, found, refusal, write

YOLO = {"a.png": PICTURE, "a.txt": "0 .5 .5 .2 .2\n1 .5 .5 .4 .4"}
LANGUAGES = pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("gbk", ["猫", "狗"]),
        ("cp950", ["汽車", "行人"]),
        ("cp932", ["表示", "バス"]),
        ("cp949", ["고양이", "개"]),
        ("cp1250", ["kočka", "kůň"]),
        ("cp1251", ["кошка", "собака"]),
        ("cp1253", ["γάτα", "σκύλος"]),
        ("cp1252", ["Größe", "œuf"]),
    ],
)


@LANGUAGES
def test_a_class_list_that_is_not_unicode_needs_its_encoding_named(tmp_path, encoding, names):
    files = YOLO | {"classes.txt": "\r\n".join(names).encode(encoding)}
    finding = refusal(check(tmp_path, files), "bad_encoding")
    assert finding.file == "classes.txt"
    assert "UTF-8" in finding.message and "`encoding`" in finding.message
    checked = check(tmp_path, files, encoding=encoding)
    assert checked.manifest.classes == names
    assert names[0] in found(checked, "encoding_used")[0].message


@LANGUAGES
@pytest.mark.parametrize("saved", ["utf-8", "utf-16"])
def test_unicode_files_stay_unicode_beside_others(tmp_path, encoding, names, saved):
    files = YOLO | {"classes.txt": "\n".join(names).encode(saved)}
    assert check(tmp_path, files, encoding=encoding).manifest.classes == names


def test_a_file_that_does_not_fit_the_named_encoding_is_refused_with_its_line(tmp_path):
    checked = check(tmp_path, YOLO | {"classes.txt": "tea\ncafé".encode("cp1252")}, encoding="gbk")
    assert "not gbk text (line 2)" in refusal(checked, "bad_encoding").message


@pytest.mark.parametrize("name", ["notes.txt", "notes.json", "notes.yaml", "notes.xml", "notes.csv"])
def test_a_file_that_holds_no_labels_may_have_any_encoding(tmp_path, name):
    assert check(tmp_path, YOLO | {name: "café".encode("cp1252")}).manifest.classes == ["0", "1"]


@LANGUAGES
def test_folder_names_that_are_not_utf_8_need_their_encoding_named(tmp_path, encoding, names):
    write(tmp_path, {os.fsdecode(f"{name}/1.png".encode(encoding)): Image.new("L", (9, 9)) for name in names})
    refusal(check_dataset(tmp_path, "classification"), "bad_encoding")
    assert check_dataset(tmp_path, "classification", options={"encoding": encoding}).manifest.classes == sorted(names)


@pytest.mark.parametrize("task", TASKS)
def test_the_encoding_is_checked_at_submission(task):
    assert complete_options(task, None, {"encoding": "Shift_JIS"})["encoding"] == "Shift_JIS"
    for wrong in ("klingon", "", "zlib", "rot13", "idna", "punycode", "unicode_escape", "utf-7", "a\0"):
        with pytest.raises(SpecError, match=r"options\.encoding.*such as cp1252"):
            complete_options(task, None, {"encoding": wrong})


def test_json_may_have_comments_and_trailing_commas():
    text = '// May\n{"a": ["x // y", "/* z */", "q,]",], /* old */\n"b": [NaN, "NaN"], // new\n}'
    assert load_json(text) == {"a": ["x // y", "/* z */", "q,]"], "b": [None, "NaN"]}


@pytest.mark.parametrize("last", ['"b" 2}', "'b': 2}", '"b": ' + "[" * 5000])
def test_a_fault_in_json_is_given_with_its_line(last):
    with pytest.raises(ValueError, match="line 4"):
        load_json('/* one\ntwo */ {\n"猫猫猫猫猫猫": 1,\n' + last + "\n\n")


def test_yaml_keeps_names_as_text():
    assert load_yaml("007: [no, 010, 1.10, 2024-01-01, null]") == {"007": ["no", "010", "1.10", "2024-01-01", "null"]}


@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("a: 1\nb: 2\na: 3", "twice, on lines 1 and 3"),
        ("a: 1\nb: c: d", "line 2"),
        ("names:\n\t0: cat", "line 2.*indent with spaces"),
        ('a: 1\npath: "C:\\Users"', "line 2.*single quotes"),
        ("a: &a [*a]", "expands"),
        ("a0: &a0 {k: x}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)), "expands"),
    ],
)
def test_other_yaml_is_refused_with_the_cause(text, named, typed):
    with pytest.raises(ValueError, match=named):
        load_yaml(text, typed)
