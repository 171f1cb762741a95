"""The names of a dataset's classes, with their mask values and colours, from its options or from a file."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.class_lists import Entry, read_entries
from models.data.manifest import Manifest
from models.data.names import printable
from models.data.scan import Scan
from models.tasks.segmentation.masks import pack
from models.tasks.segmentation.task import SegmentationOptions

# The first of these that a dataset has is read.
_FILES = [
    re.compile(rf"(?:{stem})\.(?:txt|csv|tsv|names|json)")
    for stem in (
        r"label[ _-]?map|(?:label|class)[ _-]?colou?rs|colou?r[ _-]?map|(?:labels?_)?class_dict\w*",
        r"_?classes|class[ _-]?names|id2label",
        r"labels|codes",
    )
]


@dataclass(frozen=True)
class Legend:
    source: str
    entries: list[Entry]


def find_legend(scan: Scan, options: SegmentationOptions, used: set[int]) -> Legend | None:
    """`used` are the values in the masks."""
    if options.colour_map:
        entries = [Entry(printable(name), None, pack(colour)) for name, colour in options.colour_map.items()]
        return Legend("options.colour_map", entries)
    if options.classes:
        return Legend("options.classes", [Entry(printable(name)) for name in options.classes])
    for pattern in _FILES:
        names = [name for name in scan.names if pattern.fullmatch(PurePosixPath(name).name.lower())]
        legends = [Legend(name, read_entries(scan, name, used)) for name in names]
        for empty in (legend.source for legend in legends if not legend.entries):
            scan.note("warning", "bad_class_list", empty, "Skipped. It lists no classes. Give one class a line.")
        if legends := [legend for legend in legends if legend.entries]:
            return _agreed(legends)
    return _of_base(scan.base) if scan.base else None


def _of_base(base: Manifest) -> Legend | None:
    """A version's masks mean what its base's do."""
    labels = [sample.label for sample in base.samples if sample.label]
    pairs = {(int(value), name) for label in labels for value, name in label["values"].items()}
    by_number = all(label["encoding"] != "colour" for label in labels) and len(dict(pairs)) == len(pairs)
    if by_number:
        entries = [Entry(name, value) for value, name in sorted(pairs)]
    else:
        entries = [Entry(name, None, pack(colour)) for name, colour in base.details["colours"].items()]
    return Legend("the base dataset", entries) if entries else None


def _agreed(legends: list[Legend]) -> Legend:
    """Roboflow repeats its file in every split."""
    fullest = max(legends, key=lambda legend: len(legend.entries))
    for legend in legends:
        if legend.entries != fullest.entries[: len(legend.entries)]:
            message = f"{legend.source} and {fullest.source} list different classes. Make them agree, or remove one."
            raise DataError("bad_class_list", message, legend.source)
    return fullest
