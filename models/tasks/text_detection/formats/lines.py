"""A label file's lines, as numbers and then a transcript."""

import csv
import re
from dataclasses import dataclass
from itertools import takewhile

from models.data.scan import Scan
from models.data.text import as_typed

_NUMBER = re.compile(r"[+-]?(\d{1,9}([.,]\d*)?|\.\d+)([eE][+-]?\d{1,2})?")
QUAD = 8
IGNORED = "\0"
"""The transcript of a region that its format rules out, whatever the ignore tags are."""


@dataclass(frozen=True)
class Line:
    number: int
    values: list[float]
    """All the numbers that it starts with. The last few may belong to the transcript."""
    words: list[str]
    """The cells after them. A mark of unreadable text is the first or, after a script's name, the last."""


def icdar_lines(scan: Scan, name: str) -> list[Line]:
    lines = [_line(number, text) for number, text in _filled(scan, name)]
    # Rows without numbers above the first outline are titles.
    return lines[next((index for index, line in enumerate(lines) if line.values), 0) :]


def uber_lines(scan: Scan, name: str) -> list[Line]:
    """Tab-separated: a polygon and two numbers that TAO drops, then the text. Phrases are ignored regions."""
    lines = []
    for number, row in _filled(scan, name):
        outline, text = _outline_and_text(row)
        tokens = outline.split()
        values = _numbers(tokens[:-2] if len(tokens) > QUAD else tokens)
        lines.append(Line(number, values, [IGNORED if len(text.split()) > 1 else text.strip()]))
    return lines


def _outline_and_text(row: str) -> list[str]:
    """A spreadsheet may have quoted the cells, or all of the line, and parted them by another mark."""
    row = as_typed(row)
    tabbed = row.split("\t")
    readings = [_cells(row, "\t") if row.startswith('"') else tabbed, *(_cells(row, mark) for mark in ";|,")]
    fitting = (
        cells for cells in readings if cells and QUAD <= len(tokens := cells[0].split()) == len(_numbers(tokens))
    )
    return [*next(fitting, tabbed), ""][:2]


def _filled(scan: Scan, name: str) -> list[tuple[int, str]]:
    rows = enumerate(scan.text(name).replace("\N{MINUS SIGN}", "-").split("\n"), 1)
    return [(number, text.strip()) for number, text in rows if text.strip(' \t\xa0,;"') and not text.startswith("#")]


def _line(number: int, text: str) -> Line:
    """Of the delimiters that give four corners, the first. Commas come late, since they may be decimal marks."""
    readings = [_cells(text, mark) for mark in "\t;|,"] + [text.split()]
    if len(readings[3]) == 1 and text.startswith('"'):  # A spreadsheet took the whole line for one cell.
        readings.append(_cells(readings[3][0], ","))
    cells = max(readings, key=lambda cells: min(len(_numbers(cells)), QUAD))
    values = _numbers(cells)
    return Line(number, values, cells[len(values) :])


def _cells(text: str, mark: str) -> list[str]:
    try:
        cells = next(csv.reader([text.rstrip(mark + " ")], delimiter=mark, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str]) -> list[float]:
    return [float(cell.replace(",", ".")) for cell in takewhile(_NUMBER.fullmatch, cells)]
