"""The one reader of delimited text: CSV as spreadsheets save it, lists of files, and lines of numbers.

The grammar, which docs/datasets.md gives to users:
- Empty lines and `# ` comments are skipped. Rows keep the numbers of their lines.
- Cells are parted by a tab, semicolon, comma, bar or spaces, and may be quoted as in CSV.
- The caller says what a row of data looks like. Only what stands above the first such row can be a header.
"""

import csv
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from models.core.errors import DataError
from models.data.names import split_named
from models.data.values import number

SPACES = " "
"""As a delimiter, it stands for any run of white space."""
QUOTED = re.compile(r'"((?:[^"]|"")+)"')
_NO_CONTENT = re.compile(r"""[\s,;|"]*$|\s*#(\s|$)|```\w*\s*$""")
SPLIT_TITLES = ("split", "subset", "partition")
_LINES_SAMPLED = 100


@dataclass(frozen=True, eq=False)
class Row:
    line: int
    text: str
    cells: list[str]
    misquoted: bool = False
    """Whether a cell opens a quotation mark and doesn't close it properly. The marks then stay in the cells."""

    def __getitem__(self, column: int | None) -> str:
        """Empty for a column that the table or this row lacks."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    file: str
    delimiter: str
    titles: list[str]
    """The header's cells. Empty if there is no header."""
    rows: list[Row]

    def column(self, titles: Sequence[str]) -> int | None:
        """The column with the first of `titles` that the header has. They are written as `plain_title` gives them."""
        own = list(map(plain_title, self.titles))
        return next((own.index(title) for title in titles if title in own), None)

    def filled_columns(self, but: Collection[int | None] = ()) -> list[int]:
        return sorted({at for row in self.rows for at, cell in enumerate(row.cells) if cell}.difference(but))

    def source(self, row: Row) -> str:
        return f"Line {row.line} of {self.file}"

    def check_quotes(self) -> None:
        for row in self.rows:
            if row.misquoted:
                message = f"{self.source(row)} can't be read. Look for a quotation mark that isn't closed."
                raise DataError("bad_table", message, self.file)

    def split_column(self, taken: Collection[int | None]) -> int | None:
        """The column titled `split`, or else one that holds only the names of splits, whatever its title."""
        if (titled := self.column(SPLIT_TITLES)) is not None:
            return titled
        # `set` and `dataset` may also title the data's origin. One split name shows that they don't.
        loose, found = (self.column(["set"]), self.column(["dataset"])), []
        for at in self.filled_columns(but=taken):
            if (any if at in loose else all)(split_named(row[at]) for row in self.rows if row[at]):
                found.append(at)
        if len(found) > 1:
            message = f"In {self.file}, column {found[0] + 1} or column {found[1] + 1} could be the split."
            raise DataError("ambiguous_list", f"{message} Give one the title `split`.", self.file)
        return found[0] if found else None

    def split_of(self, row: Row, column: int | None, default: str) -> str:
        if (split := split_named(row[column]) if row[column] else default) is None:
            message = f"{self.source(row)} has the split '{row[column]}'. Use train, val or test."
            raise DataError("bad_split", message, self.file)
        return split


def plain_title(cell: str) -> str:
    """`Class name`, `class_name` and `ClassName` are all `classname`."""
    return re.sub(r"[\W_]", "", cell.casefold())


def read_table(
    file: str,
    lines: list[tuple[int, str]],
    is_data: Callable[[list[str]], bool],
    known_titles: Collection[str],
    delimiters: str = "\t;,|",
    split_at_spaces: Callable[[str], list[str]] = str.split,
) -> Table | None:
    """The table under the delimiter that gives the most rows of data, or the first such. None if it is no table.

    A row with two of `known_titles` is a header. Without one, the fullest row above the data is.
    """

    def is_header(cells: list[str]) -> bool:
        return len({title for title in map(plain_title, cells) if title in known_titles}) > 1

    def rows(delimiter: str) -> Iterator[Row]:
        if delimiter == SPACES:
            return (Row(line, text, split_at_spaces(text.strip())) for line, text in lines)
        return _csv_rows(lines, delimiter, is_data)

    def count(delimiter: str) -> int:
        return sum(is_header(row.cells) or is_data(row.cells) for row in islice(rows(delimiter), _LINES_SAMPLED))

    sample = "".join(text for _, text in lines[:_LINES_SAMPLED])
    counts = {delimiter: count(delimiter) for delimiter in delimiters if delimiter in sample or delimiter == SPACES}
    if not any(counts.values()):
        return None
    delimiter = max(counts, key=counts.__getitem__)
    found = list(rows(delimiter))
    start = next(at for at, row in enumerate(found) if is_header(row.cells) or is_data(row.cells))
    start += is_header(found[start].cells)
    above = (row.cells for row in reversed(found[:start]))
    titles = max(above, key=lambda cells: (is_header(cells), sum(map(bool, cells))), default=[])
    # Tables that were joined repeat their header.
    return Table(file, delimiter, titles, [row for row in found[start:] if row.cells != titles])


def _csv_rows(lines: list[tuple[int, str]], delimiter: str, is_data: Callable[[list[str]], bool]) -> Iterator[Row]:
    """A quoted cell may hold line breaks. A stray quotation mark must not swallow the rows below it, though."""
    at = 0
    while at < len(lines):
        line, text = lines[at]
        following = (f"{later.strip(' ')}\n" for _, later in lines[at : at + _LINES_SAMPLED])
        reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            cells = [cell.strip() for cell in next(reader)]
            if any(is_data(part.split(delimiter)) for cell in cells for part in cell.split("\n")[1:]):
                raise csv.Error
        except csv.Error:
            cells = [unquoted(cell.strip()) for cell in text.split(delimiter)]
            yield Row(line, text, cells, misquoted=any(cell.startswith('"') for cell in cells))
            at += 1
        else:
            yield Row(line, text, cells)
            at += reader.line_num


def number_cells(text: str, count: int, delimiters: str = " \t;|,") -> list[str]:
    """A line's cells under the first delimiter that gives `count` numbers, or else the most.

    The comma comes last, since it may be a decimal mark.
    """
    readings = []
    for delimiter in delimiters:
        cells = text.split(None if delimiter == SPACES else delimiter)
        if delimiter != SPACES and '"' in text and len(text) < csv.field_size_limit():
            cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        cells = [cell.strip().strip(",;|\"' ") for cell in cells]
        filled = [at for at, cell in enumerate(cells) if cell]
        # An empty cell between others is a missing value, and must not shift those after it.
        cells = cells[filled[0] : filled[-1] + 1] if filled and delimiter != SPACES else [cells[at] for at in filled]
        readings.append((sum(number(cell) is not None for cell in cells), cells))
        if readings[-1][0] >= count:
            break
    return max(readings, key=lambda reading: reading[0])[1]


def content_lines(text: str, padding: str = ";,\t") -> list[tuple[int, str]]:
    """The lines that hold something, with their numbers. Comments and Markdown's code fences hold nothing."""
    return [(line, each) for line, each in enumerate(typed_lines(text, padding), 1) if not _NO_CONTENT.match(each)]


def typed_lines(text: str, padding: str = ";,\t") -> list[str]:
    """Lines without what a spreadsheet adds: empty cells at the end of them all, and quotes around a whole line."""
    lines = text.split("\n")
    filled = [line for line in lines if line.strip()]
    for mark in padding if len(filled) > 1 else "":
        if count := min(len(line) - len(line.rstrip(mark)) for line in filled):
            return [unquoted(line.removesuffix(mark * count)) for line in lines]
    return list(map(unquoted, lines))


def unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := QUOTED.fullmatch(cell)) else cell
