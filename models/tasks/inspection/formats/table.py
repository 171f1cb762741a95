"""The rows of a table of pairs, however a spreadsheet saved it."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import printable, split_named, split_of_file
from models.data.scan import Scan
from models.data.text import as_typed

_TITLES = {
    "image": ("inputpath", "image", "imagepath", "testimage", "testpath", "input", "test", "sample", "file"),
    "golden": ("goldenpath", "golden", "goldenimage", "reference", "referencepath", "template", "templatepath"),
    "label": ("label", "labels", "class", "defect", "result"),
    "part": ("objectname", "object"),
    "split": ("split", "set", "subset"),
}
_DELIMITERS = ",;\t|"
_ROWS_ABOVE_TITLES = 50
_LONGEST_CELL = 1024
ADVICE = "Give it the title row image,golden,label or input_path,golden_path,label,object_name."


@dataclass(frozen=True)
class Row:
    table: str
    line: int
    image: str
    golden: str
    label: str
    part: str | None
    """TAO's `object_name`. In a table that has it, `image` and `golden` are folders."""
    split: str

    @property
    def source(self) -> str:
        return f"Line {self.line} of {self.table}"


def read_tables(scan: Scan) -> list[Row]:
    """The rows of every table of pairs. Those that have a split come first."""
    rows, unread = [], []
    for name in scan.names:
        path = PurePosixPath(name)
        if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            unread.append((name, "Save it as CSV."))
        elif path.suffix.lower() in (".csv", ".tsv") or (path.suffix.lower() == ".txt" and split_of_file(path.name)):
            if found := _rows(name, as_typed(scan.text(name))):
                rows += found
            else:
                unread.append((name, f"It lists no image with a golden image. {ADVICE}"))
    if not rows:
        file, why = unread[0] if unread else (None, f"Add a CSV file. {ADVICE}")
        raise DataError("no_pair_table", f"{file or 'The dataset'} gives no pairs. {why}", file)
    for name, why in unread:
        scan.note("warning", "unused_table", name, f"Skipped. {why}")
    return sorted(rows, key=lambda row: not row.split)


def _rows(name: str, text: str) -> list[Row]:
    layouts = (
        (delimiter, line, columns)
        for recognise in (_titled, _untitled)
        for delimiter in _DELIMITERS
        for line, cells in islice(_cells(name, text, delimiter, strict=False), _ROWS_ABOVE_TITLES)
        if (columns := recognise(cells))
    )
    if not (layout := next(layouts, None)):
        return []
    delimiter, first, columns = layout
    rows = []
    for line, cells in _cells(name, text, delimiter, strict=True):
        if line < first:
            continue
        if titles := _titled(cells):  # Tables that were joined repeat their titles.
            columns = titles
            continue
        values = {key: cells[at] if at < len(cells) else "" for key, at in columns.items()}
        split = split_named(values["split"]) if values.get("split") else split_of_file(name)
        if split is None:
            message = f"Line {line} of {name} has the split '{values['split']}'. Use train, val or test."
            raise DataError("bad_split", message, name)
        rows.append(
            Row(name, line, values["image"], values["golden"], values.get("label", ""), values.get("part"), split)
        )
    return rows


def _cells(name: str, text: str, delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """Rows that hold something, with the lines that they start on."""
    reader, line = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), 1
    try:
        for row in reader:
            if strict and any(cell.count(delimiter) > 1 and "\n" in cell for cell in row):
                raise csv.Error("the cell takes in the rows below it")
            cells = [printable(cell[:_LONGEST_CELL]).strip() for cell in row]
            if any(cells) and not cells[0].startswith("# "):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            message = f"Line {line} of {name} can't be read ({error}). Look for a quotation mark that isn't closed."
            raise DataError("bad_table", message, name) from None


def _titled(cells: list[str]) -> dict[str, int] | None:
    titles = [re.sub(r"[^a-z0-9]", "", cell.lower()) for cell in cells]
    columns = {}
    for key, known in _TITLES.items():
        if title := next((title for title in known if title in titles), None):
            columns[key] = titles.index(title)
    return columns if {"image", "golden"} <= set(columns) else None


def _untitled(cells: list[str]) -> dict[str, int] | None:
    fits = len(cells) > 1 and has_image_suffix(cells[0]) and has_image_suffix(cells[1]) and not any(cells[3:])
    return {"image": 0, "golden": 1, "label": 2} if fits else None
