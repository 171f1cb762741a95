"""Encodings, JSON and YAML, as people's editors and spreadsheets save them."""

import pytest

from models.data.documents import load_json, load_yaml
from models.data.text import as_typed, decode_text


@pytest.mark.parametrize(
    ("page", "words"),
    [
        ("cp1252", "Größe"),
        ("cp1252", "informações señal œuf"),
        ("cp1252", "m² 5°C µm £5 ¬"),
        ("cp1252", "grandÉcran"),
        ("cp1252", "aé±b"),
        ("cp1250", "żółw książka"),
        ("cp850", "café Größe"),
        ("mac_roman", "café"),
        ("cp1251", "кошка"),
        ("cp1251", "автомобиль велосипед пешеход светофор грузовик мотоцикл автобус"),
        ("cp1253", "αυτοκίνητο ποδήλατο πεζός φανάρι φορτηγό λεωφορείο δρόμος"),
        ("cp932", "自転車"),
        ("cp932", "トラック バス"),
        ("gbk", "自行车"),
        ("cp949", "고양이"),
        ("cp950", "汽車 行人"),
    ],
)
def test_a_few_words_tell_the_code_page(page, words):
    text = "\n".join(["name", *words.split(), ""])
    assert decode_text(text.encode(page)) == (text, page)


def test_what_pasting_adds_is_removed_and_lines_keep_their_numbers():
    assert decode_text("```yaml\r\ncat\u200b\r\ndog\r\n```\r\n".encode())[0] == "\ncat\ndog\n"


@pytest.mark.parametrize(
    ("saved", "typed"),
    [
        ("cat;;\ndog;;\n;;\n", "cat\ndog\n\n"),
        ('"a,b"\n"c,""d"""\n', 'a,b\nc,"d"\n'),
        ("a;1;\nb;;\n", "a;1\nb;\n"),
        ('"a","b"\n"c","d"', '"a","b"\n"c","d"'),
        ("abc;", "abc;"),
    ],
)
def test_only_what_a_spreadsheet_added_to_every_line_is_removed(saved, typed):
    assert as_typed(saved) == typed


@pytest.mark.parametrize("load", [load_json, load_yaml])
def test_comments_and_last_commas_go_but_not_out_of_strings(load):
    text = '// May\n{\xa0"a": ["x // y", "/* z */", "q,]",], /* old */\n"b": "http://c", // new\n}'
    assert load(text) == {"a": ["x // y", "/* z */", "q,]"], "b": "http://c"}


def test_a_fault_in_json_keeps_its_line():
    with pytest.raises(ValueError, match="line 4"):
        load_json('/* one\ntwo */ {\n"a": 1,\n"b" 2}')


def test_yaml_keeps_names_as_text_however_they_were_typed():
    text = "names:\n\t007:\xa0no,\n\t1: \u201ccafé\u201d # ours\n\t2: 2024-01-01\n\t2: 2024-01-01"
    assert load_yaml(text) == {"names": {"007": "no", "1": "café", "2": "2024-01-01"}}


@pytest.mark.parametrize(
    ("text", "named"), [("a: 1\nb: 2\na: 3", "twice, on lines 1 and 3"), ("a: 1\nb: c: d", "line 2")]
)
def test_yaml_that_has_no_one_meaning_is_refused_with_its_lines(text, named):
    with pytest.raises(ValueError, match=named):
        load_yaml(text)
