"""List files of images and their texts. A text may hold any delimiter or quotation mark, and must not change."""

import re

from models.core.contract import Json
from models.core.errors import DataError
from models.data.file_lists import FileList, ListedLabels, may_be_list, read_file_list
from models.data.names import printable, split_in, split_of_file
from models.data.pairing import FileIndex
from models.data.scan import Scan
from models.data.split_lists import note_unused_list
from models.data.tables import QUOTED, SPACES, Row, Table, unquoted
from models.tasks.text_recognition.formats.alphabet import is_character_list

_TEXT_TITLES = ("text", "transcription", "transcript", "label", "word", "words", "gt", "groundtruth", "identity")
_ADVICE = "Add a title row that calls the columns `image` and `text`, and put the texts in quotation marks."


def read_lists(scan: Scan) -> dict[str, tuple[Json | None, str]]:
    """The label and split of every image that a list names."""
    index, listed = FileIndex(scan), ListedLabels(scan)

    def folder_split(name: str) -> str:
        return split_in(name, scan.wrapper, any_word=True)

    def find(path: str, source: str, split: str) -> list[str]:
        """Splits often number their images alike, so a list in one split's folder can't name another's images."""
        names = index.find(path, source, split)
        return [name for name in names if folder_split(name) in ("", split) or not folder_split(source) == split != ""]

    for name in scan.names if scan.image_names else []:
        if not may_be_list(name) or is_character_list(name) or name in scan.used:
            continue
        if found := read_file_list(index, name, _TEXT_TITLES, padding=""):
            listed.add(found, split_of_file(name, scan.wrapper, any_word=True), find, _texts(found).__getitem__)
        else:
            note_unused_list(scan, name)
    labels = {name: {"text": text} for name, text in listed.labels.items()}
    return {name: (labels.get(name), split or folder_split(name)) for name, split in listed.splits.items()}


def _texts(found: FileList) -> dict[Row, str]:
    table, column = found.table, found.label_column
    for row in table.rows:
        if "\n" in row[1 if column is None else column]:
            message = f"The text on line {row.line} of {table.file} has a line break. An image can show one line."
            raise DataError("bad_line", message, table.file)
    has_two_columns = column is None or (column == 1 and sum(map(bool, table.titles)) == 2)
    if found.file_column == 0 and found.split_column is None and has_two_columns:
        texts = _rests_of_lines(table)
    else:
        texts = _column_of_texts(found)
    return {row: printable(text).replace("\xa0", " ").strip() for row, text in zip(table.rows, texts, strict=True)}


def _column_of_texts(found: FileList) -> list[str]:
    table = found.table
    if found.label_column is None:
        others = table.filled_columns(but=(found.file_column, found.split_column))
        if len(others) > 1 or (others and table.titles):
            raise DataError("ambiguous_list", f"{table.file} has no column titled `text`. {_ADVICE}", table.file)
        return [row[next(iter(others), None)] for row in table.rows]
    for row in table.rows:
        if any(row.cells[len(table.titles) :]):
            message = f"{table.source(row)} has more cells than there are titles. Put its text in quotation marks."
            raise DataError("ambiguous_list", message, table.file)
    return [row[found.label_column] for row in table.rows]


def _rests_of_lines(table: Table) -> list[str]:
    """Where the image comes first, all that follows it is the text, also if that holds the delimiter."""
    mark = table.delimiter
    texts = [row[1] if mark == SPACES else row.text.partition(mark)[2].strip(" ") for row in table.rows]
    if mark != SPACES and len(texts) > 1:
        while all(text.endswith(mark) for text in texts):  # A spreadsheet's empty columns.
            texts = [text[:-1].strip(" ") for text in texts]
        outside_quotes = [QUOTED.sub("", text.replace('\\"', "")) for text in texts]
        if all(mark in text for text in outside_quotes) or any("\t" in text.strip() for text in outside_quotes):
            message = f"{table.file} has several columns that could be the text. {_ADVICE}"
            raise DataError("ambiguous_list", message, table.file)
    texts = [text.strip() for text in texts]
    all_quoted = all(len(text) > 1 and text[0] == text[-1] == '"' for text in texts if text)
    return [_without_quotes(text, mark, all_quoted) for text in texts]


def _without_quotes(text: str, mark: str, all_quoted: bool) -> str:
    """Quotation marks are part of the text, unless a CSV writer would have added them, or every text has them."""
    if QUOTED.fullmatch(text):
        added = all_quoted or mark in ",;|" or '""' in text[1:-1] or (mark == "\t" and "," in text)
        return unquoted(text) if added else text
    if all_quoted or (text == '""' and mark in ",;|"):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])  # ICDAR's files escape with backslashes.
    return text
