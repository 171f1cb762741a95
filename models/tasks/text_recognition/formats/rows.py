"""The rows of a list file. A text may hold any delimiter or quotation mark, and has to come through unchanged."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

from models.core.errors import DataError
from models.data.images import SUFFIXES

_SUFFIX = "|".join(re.escape(suffix) for suffix in SUFFIXES)
_IMAGE_FIRST = re.compile(rf'(?P<image>[^\t]*?(?:{_SUFFIX})"?)(?:\s*?(?P<mark>[\t,;|])|\s|$)', re.IGNORECASE)
_ANY_FIRST = re.compile(r"(?P<image>[^\s,;|]*)(?: *(?P<mark>[\t,;|])|\s|$)")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')
_IMAGE_TITLES = ("filename", "file", "image", "img", "path", "imagepath", "filepath", "imagename", "name", "id")
_TEXT_TITLES = ("text", "transcription", "transcript", "label", "word", "words", "gt", "groundtruth", "identity")
_SPLIT_TITLES = ("split", "set", "subset", "partition")
_LINES_SAMPLED = 100


@dataclass(frozen=True)
class Row:
    line: int
    image: str
    text: str
    split: str = ""


def rows_of(content: str, name: str, is_image: Callable[[str], bool]) -> list[Row]:
    """Empty for a file that is no list of images."""
    lines = [(number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip(' \t\xa0,;|"')]
    for (number, line), (_, after) in pairwise(lines):
        broken = line.count('"') % 2 and after.count('"') % 2 and re.search(r'[\t,;]"', line)
        if broken and is_image(_start(line)["image"]) and not _IMAGE_FIRST.match(after):
            message = f"The text on line {number} of {name} has a line break. An image can show one line of text."
            raise DataError("bad_line", message, name)
    for number, line in lines[:_LINES_SAMPLED]:
        if is_image(_start(line)["image"]):
            break
        for mark in "\t;,|":
            titles = [re.sub(r"[^a-z]", "", title.lower()) for title in line.split(mark)]
            columns = [_column(titles, known) for known in (_IMAGE_TITLES, _TEXT_TITLES, _SPLIT_TITLES)]
            # Two columns with the image first need no table, and may then have unquoted delimiters in their texts.
            plain = columns[:2] == [0, 1] and sum(map(bool, titles)) == 2
            if columns[0] is not None and columns[1:] != [None, None] and not plain:
                return _table(content, name, number, mark, columns)
    lines = [(number, _unwrapped(line.strip(" \xa0"))) for number, line in lines if not line.startswith("# ")]
    named = [bool(_IMAGE_FIRST.match(line)) or is_image(_start(line)["image"]) for _, line in lines[:_LINES_SAMPLED]]
    return _pairs(lines[named.index(True) :], name) if any(named) else []


def _start(line: str) -> re.Match[str]:
    match = _IMAGE_FIRST.match(line) or _ANY_FIRST.match(line)
    assert match
    return match


def _unwrapped(line: str) -> str:
    """A spreadsheet that took a whole line for one cell quotes all of it."""
    match = _QUOTED.fullmatch(line)
    return match[1].replace('""', '"') if match else line


def _column(titles: list[str], known: tuple[str, ...]) -> int | None:
    return next((titles.index(title) for title in known if title in titles), None)


def _table(content: str, name: str, title_line: int, mark: str, columns: list[int | None]) -> list[Row]:
    titles, *lines = content.split("\n")[title_line - 1 :]
    rows = []
    # Each line is read alone, so that a stray quotation mark can't swallow the rows after it.
    for number, line in enumerate(lines, title_line + 1):
        try:
            cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True, strict=True), [])
        except csv.Error:
            cells = line.split(mark)
        image, text, split = (cells[at].strip() if at is not None and at < len(cells) else "" for at in columns)
        if any(cell.strip() for cell in cells[titles.count(mark) + 1 :]):
            message = f"Line {number} of {name} has more cells than there are titles. Put its text in quotation marks."
            raise DataError("ambiguous_list", message, name)
        if image:
            rows.append(Row(number, image, text, split))
    return rows


def _pairs(lines: list[tuple[int, str]], name: str) -> list[Row]:
    """Lines of an image and then its text."""
    starts = [_start(line) for _, line in lines]
    # After `a.png ` a comma may be the delimiter or the text's first character. The other lines tell which.
    mark = Counter(start["mark"] or " " for start in starts).most_common(1)[0][0]
    texts = []
    for start in starts:
        rest = start.string[start.end("image") :]
        glued = start["mark"] and (start["mark"] == mark or rest.startswith(start["mark"]))
        texts.append((start.string[start.end() :] if glued else rest).strip())
    while mark != " " and len(texts) > 1 and all(text.endswith(mark) for text in texts):
        texts = [text[:-1].strip() for text in texts]  # A spreadsheet's empty columns.
    all_quoted = all(len(text) > 1 and text[0] == text[-1] == '"' for text in texts if text)
    if mark != " " and len(texts) > 1 and all(_has_more_cells(text, mark) for text in texts):
        advice = "Add a title row that calls the columns `image` and `text`, or put the texts in quotation marks."
        raise DataError("ambiguous_list", f"{name} has several columns that could be the text. {advice}", name)
    return [
        Row(number, start["image"].strip('"'), _unquoted(text, mark, all_quoted))
        for (number, _), start, text in zip(lines, starts, texts, strict=True)
    ]


def _has_more_cells(text: str, mark: str) -> bool:
    return mark in _QUOTED.sub("", text.replace('\\"', ""))


def _unquoted(text: str, mark: str, all_quoted: bool) -> str:
    """Quotation marks are part of the text, unless the way that the file is written called for them."""
    if match := _QUOTED.fullmatch(text):
        inner = match[1]
        if all_quoted or mark in ",;|" or '""' in inner or (mark == "\t" and "," in inner):
            return inner.replace('""', '"')
    elif all_quoted:
        return re.sub(r'\\(["\\])', r"\1", text[1:-1])  # As ICDAR's files escape them.
    return text
