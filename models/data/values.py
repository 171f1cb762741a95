"""Numbers, flags and rows of label files, as people and spreadsheets write them."""

import csv
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from models.data.names import printable

_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?", re.IGNORECASE)


def number(value: Any) -> float | None:
    """A finite number, also from text with a decimal comma."""
    if isinstance(value, str):
        value = value.strip().replace(",", ".").replace("\u2212", "-").replace("\uff0e", ".")
        value = float(value) if _NUMBER.fullmatch(value) else None
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if abs(value) < 1e18 and math.isfinite(value) else None


def numbers(values: Any) -> list[float]:
    """All of a list as numbers, or nothing."""
    parsed = [number(value) for value in values] if isinstance(values, list) else []
    found = [value for value in parsed if value is not None]
    return found if len(found) == len(parsed) else []


def whole(value: Any) -> int | None:
    if type(value) is int:
        return value
    parsed = number(value)
    return int(parsed) if parsed is not None and parsed.is_integer() else None


def tidy(name: Any) -> str:
    return " ".join(printable(str(name)).replace("\u200b", "").split())


@dataclass(frozen=True)
class Row:
    """A line of a text label file: a class, then numbers."""

    line: int
    name: str
    cells: list[str]
    numbers: list[float]
    """Empty unless all the cells are numbers."""


def rows(text: str) -> list[Row]:
    """The lines that are meant as objects, which leaves out comments, titles, headings and totals."""
    found = list(_rows(text))
    return found[:-1] if len(found) > 1 and _is_total(found[-1], found[:-1]) else found


def _is_total(last: Row, above: list[Row]) -> bool:
    if last.name.lower().rstrip(":") not in ("total", "sum"):
        return False
    sums = [sum(column) for column in zip(*(row.numbers for row in above), strict=False)]
    return len(sums) == len(last.numbers) and all(
        math.isclose(*pair, abs_tol=0.01) for pair in zip(sums, last.numbers, strict=True)
    )


def _rows(text: str) -> Iterator[Row]:
    for line, content in enumerate(text.split("\n"), 1):
        cells = cells_of(content.partition(" #")[0].strip())
        if not cells or cells[0].startswith("#"):
            continue
        numeric = [number(cell) is not None for cell in cells]
        if numeric[0] or sum(numeric) >= 3:
            start = 1 if numeric[0] else numeric.index(True)
            while len(cells) > start + 4 and not numeric[len(cells) - 1]:  # A column of notes.
                cells.pop()
            yield Row(line, tidy(" ".join(cells[:start])), cells[start:], numbers(cells[start:]))


def cells_of(line: str) -> list[str]:
    """The cells of a line that has at least four numbers, whatever parts them."""
    readings = [[cell.strip(",;") for cell in line.split()]]
    for delimiter in ";|,":
        if delimiter in line and len(line) < csv.field_size_limit():
            readings.append(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
    readings = [[bare for cell in cells if (bare := cell.strip().strip("\"'").strip())] for cells in readings]
    # A comma may part cells or mark decimals. The first reading that gives a whole box stands.
    fitting = (cells for cells in readings if sum(number(cell) is not None for cell in cells) >= 4)
    return next(fitting, max(readings, key=len))
