"""The rows of a table of pairs, however a spreadsheet saved it."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import printable, split_of_file
from models.data.scan import Scan
from models.data.tables import Table, content_lines, plain_title, read_table

_TITLES = {
    "image": ("inputpath", "image", "imagepath", "testimage", "testpath", "input", "test", "sample", "file"),
    "golden": ("goldenpath", "golden", "goldenimage", "reference", "referencepath", "template", "templatepath"),
    "label": ("label", "labels", "class", "defect", "result"),
    "part": ("objectname", "object"),
}
_KNOWN_TITLES = {*_TITLES["image"], *_TITLES["golden"]}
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
            if found := _rows(scan, name):
                rows += found
            else:
                unread.append((name, f"It lists no image with a golden image. {ADVICE}"))
    if not rows:
        file, why = unread[0] if unread else (None, f"Add a CSV file. {ADVICE}")
        raise DataError("no_pair_table", f"{file or 'The dataset'} gives no pairs. {why}", file)
    for name, why in unread:
        scan.note("warning", "unused_table", name, f"Skipped. {why}")
    return sorted(rows, key=lambda row: not row.split)


def _rows(scan: Scan, name: str) -> list[Row]:
    table = read_table(name, content_lines(scan.peek(name)), _is_pair, _KNOWN_TITLES)
    if not table or not (columns := _columns(table)):
        return []
    scan.use_table(name)
    table.check_quotes()
    split_column, rows = table.split_column(taken=columns), []
    for row in table.rows:
        image, golden, label, part = (printable(row[at][:_LONGEST_CELL]) for at in columns)
        if all(_is_among(row.cells, _TITLES[key]) for key in ("image", "golden", "label")):
            message = f"{table.source(row)} is a second, different title row. Give all rows the same columns."
            raise DataError("bad_table", message, name)
        split = table.split_of(row, split_column, split_of_file(name))
        rows.append(Row(name, row.line, image, golden, label, None if columns[3] is None else part, split))
    return rows


def _is_among(cells: list[str], titles: tuple[str, ...]) -> bool:
    return any(plain_title(cell) in titles for cell in cells)


def _is_pair(cells: list[str]) -> bool:
    return len(cells) > 1 and has_image_suffix(cells[0]) and has_image_suffix(cells[1])


def _columns(table: Table) -> list[int | None]:
    """Those of `_TITLES`. Without titles, they are the image, the golden image and the label. Empty if neither fits."""
    columns = [table.column(titles) for titles in _TITLES.values()]
    if None not in columns[:2]:
        return columns
    if not table.rows or not _is_pair(table.rows[0].cells):
        return []
    others = table.filled_columns(but=(0, 1, table.split_column(taken=(0, 1))))
    return [0, 1, next(iter(others), None), None] if len(others) <= 1 else []
