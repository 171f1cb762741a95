"""KITTI labels, of which only the class and the 2D box are used."""

from models.data.box_lines import BoxLine
from models.tasks.detection.formats import textual
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.records import Annotation, BadLabel, RawDataset


def sources(layout: Layout) -> list[str]:
    return textual.sources(layout, "kitti")


def read(layout: Layout, files: list[str]) -> RawDataset:
    return textual.read_records(layout, files, _annotation)


def _annotation(row: BoxLine, source: str) -> Annotation:
    name, numbers = row.name, row.numbers
    # A 15th number is a score, unless the line starts as in `zone 2 0.00 0`: a name, truncation and occlusion.
    if len(numbers) == 15 and row.cells[0].isdecimal() and row.cells[2].isdecimal() and not row.cells[1].isdecimal():
        name, numbers = f"{name} {row.cells[0]}", numbers[1:]
    if len(numbers) not in (7, 14, 15):
        raise BadLabel("It needs a class and 14 numbers, of which the fourth to seventh are the box's corners.")
    return Annotation(name, numbers[3:7], source, f"line {row.line}")
