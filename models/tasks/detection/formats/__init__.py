"""Detection datasets: recognises the label format and reads it.

A label has `objects`, each with its `class`, `box` (corners, in the upright image's pixels) and `area`. Where they
apply, an object also has `crowd`, `difficult` and `segmentation` (COCO's, as JSON text), and a label has `ignore`:
boxes that are neither objects nor background. Under `coco`, both keep the other fields of their COCO records.
"""

import re
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.names import split_named
from models.data.samples import require_images
from models.data.scan import Reading, Scan
from models.tasks.detection.formats import coco, kitti, voc, yolo
from models.tasks.detection.formats.geometry import Convention
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.samples import assemble, with_unlabelled
from models.tasks.detection.task import DetectionOptions

_FORMATS = {
    "coco": (coco.sources, coco.read, Convention("xywh", fractions=False)),
    "voc": (voc.sources, voc.read, Convention("xyxy", fractions=False)),
    "yolo": (yolo.sources, yolo.read, Convention("cxcywh", fractions=True)),
    "kitti": (kitti.sources, kitti.read, Convention("xyxy", fractions=False)),
}
_LABEL_SUFFIXES = (".json", ".jsonl", ".xml", ".csv", ".txt", ".tfrecord")
_LABEL_NAME = re.compile(r"annot|instances|coco|boxes", re.IGNORECASE)


def read(scan: Scan, format: str | None, options: DetectionOptions) -> Reading:
    require_images(scan, "Pack them together with their labels.")
    layout = Layout(scan)
    found = {name: files for name, (sources, _, _) in _FORMATS.items() if (files := sources(layout))}
    if format and found and format not in found:
        message = f"The labels are {' and '.join(found)}, not {format}. Leave out the format."
        raise DataError("wrong_format", message, next(iter(found.values()))[0])
    if not found:
        _refuse_other_labels(layout)
        return Reading(format or "coco", [], with_unlabelled(scan, [], layout.files))
    chosen = format or max(found, key=lambda name: (name == "coco", len(found[name])))
    for other in found if format is None else ():
        if other != chosen:
            message = f"There are also {other} labels, but the {chosen} ones are read. Name the format to choose."
            scan.note("warning", "several_formats", found[other][0], message)
    _, read_labels, convention = _FORMATS[chosen]
    raw = read_labels(layout, found[chosen])
    if chosen == "coco" and not raw.declared:
        return Reading(chosen, [], with_unlabelled(scan, [], layout.files))
    return assemble(layout, chosen, convention, raw, options)


def _refuse_other_labels(layout: Layout) -> None:
    """Labels in a format that isn't known must not pass as a dataset without labels."""
    for name in layout.scan.names:
        path = PurePosixPath(name.lower())
        named_as_labels = _LABEL_NAME.search(name) or (
            path.suffix != ".txt" and (split_named(path.stem) or "label" in path.stem)
        )
        if path.suffix in _LABEL_SUFFIXES and (named_as_labels or layout.paired_with(name)):
            message = f"{name} is not a label file of COCO, Pascal VOC, YOLO or KITTI, or is damaged."
            raise DataError("unknown_format", f"{message} Export the labels in one of these formats.", name)
