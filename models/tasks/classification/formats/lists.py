"""List files: text lines of an image and its label, or a spreadsheet's table of them."""

import csv
import io
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import split_named, split_of_file
from models.data.pairing import FileIndex
from models.data.scan import Scan
from models.data.text import as_typed
from models.tasks.classification.formats.folders import Placed

_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")
_NEVER_LISTS = re.compile(r"licen[cs]e|readme|credit|attribution|copyright|submission", re.IGNORECASE)
_LIST_NAMES = re.compile(r"_?(labels?|annotations?|list|images|classes|gt|ground[ _-]?truth)", re.IGNORECASE)
_LABEL_TITLES = ("label", "class", "classname", "labelname", "category", "target", "choice", "labels", "classid", "y")
_SPLIT_TITLES = ("split", "set", "subset", "dataset", "partition")
_MOST_CANDIDATES = 200
_ROWS_SAMPLED = 100


@dataclass(frozen=True)
class _Table:
    name: str
    split: str
    rows: list[tuple[int, list[str]]]
    """Each with its line number."""
    image_column: int
    titles: list[str]


def place_by_list(scan: Scan, by_folder: dict[str, Placed], required: bool) -> dict[str, Placed]:
    """What the dataset's list files say. An entry with no label has None, for its folder to fill in."""
    images = FileIndex(scan)
    has_folders = len({place.label for place in by_folder.values()} - {None}) > 1
    candidates = [name for name in scan.names if _may_be_list(name, any_name=required or not has_folders)]
    placed: dict[str, Placed] = {}
    for name in candidates[:_MOST_CANDIDATES]:
        if table := _table(scan, images, name):
            _place_rows(scan, images, table, by_folder, placed)
        elif _is_meant_as_list(name, has_folders) and scan.text(name).strip():
            scan.note(
                "warning", "unused_list", name, "None of its lines names an image of the dataset. Check its paths."
            )
    if required and not placed:
        raise DataError("no_usable_data", "No list file was found. Add train.txt, with lines such as `cat/1.jpg cat`.")
    return placed


def _may_be_list(name: str, any_name: bool) -> bool:
    path = PurePosixPath(name)
    if path.suffix.lower() not in _SUFFIXES or _NEVER_LISTS.search(path.stem):
        return False
    return any_name or bool(_LIST_NAMES.fullmatch(path.stem) or split_of_file(path.name))


def _is_meant_as_list(name: str, has_folders: bool) -> bool:
    path = PurePosixPath(name.lower())
    labels = path.suffix in (".csv", ".tsv") and path.stem.startswith(("label", "annotation")) and not has_folders
    return labels or bool(split_named(path.stem))


def _table(scan: Scan, images: FileIndex, name: str) -> _Table | None:
    """The reading of a file, of those that its delimiter could give, in which the most rows name an image."""
    text, split = as_typed(scan.text(name)), split_of_file(name)
    sample = "\n".join([line for line in text.split("\n", 10 * _ROWS_SAMPLED) if line.strip()][:_ROWS_SAMPLED])
    best, delimiter, column = 0, " ", 0
    for candidate in ("\t", ";", ",", "|", " "):
        rows = _rows(sample, candidate, images, name, split)
        hits = Counter(at for _, row in rows for at, cell in enumerate(row) if images.find(cell, name, split))
        for at, count in sorted(hits.items()):
            # A column of file names beats one of numbers that happen to be stems, and two columns beat one.
            suffixed = sum(at < len(row) and bool(PurePosixPath(row[at]).suffix[1:].isalpha()) for _, row in rows)
            merit = 4 * count + 2 * min(suffixed, count) + any(len(row) > 1 for _, row in rows[-1:])
            if merit > best and (suffixed or count >= len(rows) / 2):
                best, delimiter, column = merit, candidate, at
    if not best or (_LIST_NAMES.fullmatch(PurePosixPath(name).stem) and _only_names(sample)):
        return None
    rows = _rows(text, delimiter, images, name, split)
    first = next(
        index
        for index, (_, row) in enumerate(rows)
        if column < len(row) and (images.find(row[column], name, split) or has_image_suffix(row[column]))
    )
    titles = max((row for _, row in reversed(rows[:first])), key=lambda row: sum(map(bool, row)), default=[])
    return _Table(name, split, rows[first:], column, titles)


def _only_names(sample: str) -> bool:
    """A list of class names is no list of images, even if some image is named like a class."""
    return not any(mark in sample for mark in "./\\,;\t")


def _rows(text: str, delimiter: str, images: FileIndex, name: str, split: str) -> list[tuple[int, list[str]]]:
    if delimiter == " ":
        lines = enumerate(text.split("\n"), 1)
        rows = [(number, _split_line(line.strip(), images, name, split)) for number, line in lines]
    else:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error:
            return []
    return [(number, row) for number, row in rows if any(row) and not row[0].startswith("# ")]


def _split_line(line: str, images: FileIndex, name: str, split: str) -> list[str]:
    """Both the path and the label may have spaces, so the cut is after the longest start that names an image."""
    gaps = list(re.finditer(r"\s+", line))[:32]
    if images.find(line, name, split) and not any(has_image_suffix(line[: gap.start()]) for gap in gaps):
        return [line]
    for fits in (lambda path: has_image_suffix(path.strip("\"'")), lambda path: images.find(path, name, split)):
        for gap in gaps:
            if fits(line[: gap.start()]):
                return [line[: gap.start()], line[gap.end() :].strip('"')]
    return line.split(None, 1) if len(gaps) == 1 else [line]


def _place_rows(
    scan: Scan, images: FileIndex, table: _Table, by_folder: dict[str, Placed], placed: dict[str, Placed]
) -> None:
    titles = [re.sub(r"[^a-z]", "", title.lower()) for title in table.titles]
    split_column = _split_column(table, titles)
    label_columns = _label_columns(table, titles, split_column)
    for number, cells in table.rows:
        row, source = defaultdict(str, enumerate(cells)), f"Line {number} of {table.name}"
        split = table.split
        if split_column is not None and row[split_column] and not (split := split_named(row[split_column]) or ""):
            raise DataError(
                "bad_split", f"{source} has the split '{row[split_column]}'. Use train, val or test.", table.name
            )
        found = images.find(row[table.image_column], table.name, split)
        if not found:
            scan.note("warning", "missing_image", table.name, f"{source} names no image of the dataset: {cells[:3]}.")
            continue
        if len(found) > 1:
            message = f"{source} could mean {found[0]} or {found[1]}. Write the image's whole path."
            raise DataError("ambiguous_image", message, table.name)
        label = _label(table, row, label_columns, source)
        earlier = placed.get(found[0], Placed())
        if label and earlier.label not in (None, label):
            message = f"{source} labels {found[0]} '{label}'. {earlier.source} labels it '{earlier.label}'."
            raise DataError("conflicting_labels", f"{message} An image can have one class.", table.name)
        if split and earlier.source and earlier.split not in ("", split):
            scan.note(
                "warning", "split_leak", found[0], f"It is listed for {earlier.split} and {split}; it stays in one."
            )
            split = max(split, earlier.split, key=lambda side: side != "train")
        split = split or earlier.split or by_folder[found[0]].split
        placed[found[0]] = Placed(split, label or earlier.label, source if label else earlier.source or source)


def _split_column(table: _Table, titles: list[str]) -> int | None:
    for title in filter(titles.__contains__, _SPLIT_TITLES):
        at = titles.index(title)
        # These words may as well be part of a title, as in "My dataset".
        if title not in ("set", "dataset") or any(split_named(row[at]) for _, row in table.rows if at < len(row)):
            return at
    return None


def _label_columns(table: _Table, titles: list[str], split_column: int | None) -> list[int]:
    """One column of labels, none, or several that mark the class with a 1."""
    if titled := [titles.index(title) for title in _LABEL_TITLES if title in titles]:
        return titled[:1]
    filled = {at for _, row in table.rows for at, cell in enumerate(row) if cell}
    others = sorted(filled - {table.image_column, split_column})
    marks = {row[at] for _, row in table.rows for at in others if at < len(row)}
    if len(others) <= 1 or (marks <= {"0", "1", ""} and max(others) < len(titles)):
        return others
    message = f"{table.name} has several columns that could be the label. Add a title row that calls one `label`."
    raise DataError("ambiguous_list", message, table.name)


def _label(table: _Table, row: dict[int, str], columns: list[int], source: str) -> str | None:
    if len(columns) == 1:
        return row[columns[0]] or None
    marked = [table.titles[at] for at in columns if row[at] == "1"]
    if len(marked) > 1:
        raise DataError(
            "conflicting_labels", f"{source} marks {len(marked)} classes. An image can have one.", table.name
        )
    return marked[0] if marked else None
