"""A CSV table with a row for each box: with titled columns, or with none, as RetinaNet's."""

import re
from dataclasses import dataclass
from itertools import chain

from models.core.errors import DataError
from models.data import values
from models.data.file_lists import may_be_list
from models.data.images import has_image_suffix
from models.data.names import split_in
from models.data.recognition import a_few
from models.data.scan import HEAD_BYTES, Scan
from models.data.tables import Row, Table, content_lines, read_table
from models.tasks.detection.formats.classes import name_classes
from models.tasks.detection.formats.layout import Layout, split_of_labels
from models.tasks.detection.formats.records import Annotation, BadLabel, ImageRecord, RawDataset
from models.tasks.detection.formats.values import class_name, flag, size

_FILE = "filename file imagepath filepath path imagename imagefile image img imgname imgpath frame imageid imgid id"
_CLASS = "classname labelname categoryname class label category name type object classid labelid categoryid cls"
_LEFT, _TOP = "xmin minx x1 left xtl", "ymin miny y1 top ytl"
_SIZE = ("w width", "h height")
_BOXES = (
    ((_LEFT, _TOP, "xmax maxx x2 right xbr", "ymax maxy y2 bottom ybr"), ("xyxy",)),
    (("x0", "y0", "x1", "y1"), ("xyxy",)),
    (("cx xc xcenter centerx xcentre centrex", "cy yc ycenter centery ycentre centrey", *_SIZE), ("cxcywh",)),
    ((_LEFT, _TOP, *_SIZE), ("xywh",)),
    (("bboxx", "bboxy", *_SIZE), ("xywh",)),
    (("x boxx", "y boxy", *_SIZE), ("xywh", "cxcywh")),
)
"""The titles of a box's four columns, and what the numbers may then mean."""
_ONE_CELL = ("bbox", "box", "boundingbox")
_ANY_ORDER = ("xyxy", "xywh", "cxcywh")
_KNOWN = {*" ".join([_FILE, _CLASS, *_ONE_CELL, *chain(*(titles for titles, _ in _BOXES))]).split()}


@dataclass(frozen=True)
class _Columns:
    table: Table
    file: int
    label: int | None
    box: list[int]
    orders: tuple[str, ...]


def sources(layout: Layout) -> list[str]:
    return tables_of_boxes(layout.scan)


def tables_of_boxes(scan: Scan) -> list[str]:
    def holds_boxes(name: str) -> bool:
        return may_be_list(name) and _columns(name, scan.peek(name, HEAD_BYTES)) is not None

    # Other formats have a text file for each image. A few of them show that the rest need no look.
    groups = (scan.with_suffix(suffix) for suffix in (".csv", ".tsv", ".txt"))
    return [name for names in groups if any(map(holds_boxes, a_few(names))) for name in filter(holds_boxes, names)]


def read(layout: Layout, files: list[str]) -> RawDataset:
    scan, raw = layout.scan, RawDataset()
    for source in files:
        scan.use_table(source)
        if not (columns := _columns(source, scan.text(source))):
            raise DataError("bad_table", f"The rows of {source} differ in their columns. Give it titles.", source)
        if raw.orders not in ((), columns.orders):
            message = f"{source} and {files[0]} give their boxes in different ways. Give both the same columns."
            raise DataError("bad_table", message, source)
        raw.orders = columns.orders
        _add_records(layout, columns, raw)
    if all(values.whole(name) is not None for name in raw.names()):
        name_classes(scan, raw, {})
    return raw


def _columns(name: str, text: str) -> _Columns | None:
    """None if the text is no table of boxes."""

    def is_data(cells: list[str]) -> bool:
        return len(cells) > 2 and (any(map(has_image_suffix, cells)) or len(values.numbers(cells[1:5])) == 4)

    table = read_table(name, content_lines(text, padding=""), is_data, _KNOWN)
    if not table or not table.rows:
        return None
    file, label = table.column(_FILE.split()), table.column(_CLASS.split())
    if file is None and (with_images := [at for at, cell in enumerate(table.rows[0].cells) if has_image_suffix(cell)]):
        file = with_images[0]
    if file is None:
        return None
    if label == file:
        label = table.column([title for title in _CLASS.split() if title != "name"])
    for titles, orders in _BOXES:
        # Beside `bbox_width`, `width` is the image's.
        box = [
            table.column([prefix + each for prefix in ("bbox", "box", "") for each in own.split()]) for own in titles
        ]
        if None not in box:
            return _Columns(table, file, label, [at or 0 for at in box], orders)
    if (cell := table.column(_ONE_CELL)) is not None:
        return _Columns(table, file, label, [cell], _ANY_ORDER)
    return None if table.column(sorted(_KNOWN)) is not None else _untitled(table, file)


def _untitled(table: Table, file: int) -> _Columns | None:
    """RetinaNet's `path,x1,y1,x2,y2,class`, or the class before the box. Numbers alone don't say which is which."""
    rows = [row for row in table.rows if any(row.cells[1:])]
    if file or table.filled_columns() != list(range(6)):
        return None
    for label, box, orders in ((5, [1, 2, 3, 4], ("xyxy",)), (1, [2, 3, 4, 5], _ANY_ORDER)):
        numeric = sum(bool(values.numbers([row[at] for at in box])) for row in rows)
        if 2 * numeric > len(rows) and any(values.number(row[label]) is None for row in rows):
            return _Columns(table, file, label, box, orders)
    return None


def _add_records(layout: Layout, columns: _Columns, raw: RawDataset) -> None:
    table = columns.table
    table.check_quotes()
    split = table.split_column(taken=(columns.file, columns.label, *columns.box))
    sides = [table.column([f"image{side}", f"img{side}", side]) for side in ("width", "height")]
    sides = [None if at in columns.box else at for at in sides]
    crowd, angle = table.column(["iscrowd", "isgroupof"]), table.column(["angle", "rotation", "theta"])
    if any(values.number(row[angle]) for row in table.rows):
        message = f"{table.file} has angles, but not their unit or direction. Export rotated boxes as CVAT's XML."
        raise DataError("bad_table", message, table.file)
    if columns.label is None and (others := table.filled_columns(but=(columns.file, split, *columns.box, *sides))):
        message = f"In {table.file}, column {others[0] + 1} may be the class. Title the classes' column `class`."
        raise DataError("bad_table", f"{message} If there is one class, remove the other columns.", table.file)
    if columns.label is None:
        layout.scan.note(
            "info", "unnamed_classes", table.file, "It has no column `class`, so every box is an 'object'."
        )
    rows: dict[tuple[str, str], list[Row]] = {}
    for row in table.rows:
        rows.setdefault((row[columns.file], table.split_of(row, split, split_of_labels(table.file))), []).append(row)
    for name, ((_, own_split), own) in zip(layout.locate(list(rows), table.file), rows.items(), strict=True):
        if name:
            with raw.skipping_faults(layout.scan, table.file, f"the boxes of {name}", [name]):
                boxes = [box for row in own if (box := _annotation(columns, row, flag(row[crowd])))]
                declared = size(own[0][sides[0]], own[0][sides[1]])
                raw.records.append(ImageRecord(name, table.file, boxes, own_split or split_in(name), declared))


def _annotation(columns: _Columns, row: Row, crowd: bool) -> Annotation | None:
    """None for a row with neither box nor class, which says that its image has no objects."""
    cells, where = [row[at] for at in columns.box], f"line {row.line}"
    if len(cells) == 1:
        cells = re.findall(r"[^\s,;()\[\]]+", cells[0])
    if not any(cells) and not row[columns.label]:
        return None
    if len(numbers := values.numbers(cells)) != 4 or any(row.cells[max(len(columns.table.titles), 6) :]):
        raise BadLabel(f"{where} needs four numbers for its box, and no more cells than the other lines")
    name = "object" if columns.label is None else class_name(row[columns.label], where)
    return Annotation(name, numbers, columns.table.file, where, crowd)
