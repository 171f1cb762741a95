"""A label file's lines, as numbers and then a transcript."""

from dataclasses import dataclass
from itertools import dropwhile

from models.data.scan import Scan
from models.data.tables import content_lines, number_cells, read_table
from models.data.values import number

QUAD = 8
"""How many numbers four corners have."""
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
    lines = []
    for line, text in content_lines(scan.text(name)):
        cells = number_cells(text, QUAD, "\t;|, ")
        values = _leading_numbers(cells)
        lines.append(Line(line, values, cells[len(values) :]))
    # Rows without numbers above the first outline are titles.
    return list(dropwhile(lambda line: not line.values, lines))


def uber_lines(scan: Scan, name: str) -> list[Line]:
    """Two columns: a polygon and two numbers that TAO drops, then the text. Phrases are ignored regions."""
    content, lines = content_lines(scan.text(name)), []
    table = read_table(name, content, lambda cells: len(_leading_numbers(cells[0].split())) >= QUAD, ())
    rows = {row.line: row.cells for row in table.rows} if table else {}
    for line, whole_line in content:
        outline, text, *_ = *rows.get(line, [whole_line]), ""
        words = outline.split()
        values = _leading_numbers(words[:-2] if len(words) > QUAD else words)
        lines.append(Line(line, values, [IGNORED if len(text.split()) > 1 else text]))
    return lines


def _leading_numbers(cells: list[str]) -> list[float]:
    values = []
    for cell in cells:
        if (value := number(cell)) is None:
            break
        values.append(value)
    return values
