"""KITTI labels, of which only the class and the 2D box are used."""

from models.data.detection import textual
from models.data.detection.classes import declared_names
from models.data.detection.drafts import Draft, Mark
from models.data.detection.layout import Layout
from models.data.values import Row
from models.tasks import DetectionOptions


def sources(layout: Layout) -> list[str]:
    return textual.sources(layout, "kitti")


def read(layout: Layout, files: list[str], options: DetectionOptions) -> Draft:
    draft = textual.read_pages(layout, files, options, _mark)
    draft.declared = declared_names(layout.scan, {mark.name for page in draft.pages for mark in page.marks})
    draft.pages = layout.assign_splits(draft.pages, layout.split_lists(files))
    return draft


def _mark(row: Row, source: str) -> Mark:
    name, numbers = row.name, row.numbers
    # A 15th number is a score, unless the line starts as in `zone 2 0.00 0`: a name, truncation and occlusion.
    if len(numbers) == 15 and row.cells[0].isdecimal() and row.cells[2].isdecimal() and not row.cells[1].isdecimal():
        name, numbers = f"{name} {row.cells[0]}", numbers[1:]
    if len(numbers) not in (7, 14, 15):
        raise textual.BadRow("It needs a class and 14 numbers, of which the fourth to seventh are the box's corners.")
    return Mark(name, numbers[3:7], source, f"line {row.line}")
