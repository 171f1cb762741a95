"""Reads text detection datasets: images, each with a text file of outlines.

A label is {"regions": [{"points": [[x, y], ...], "ignore": bool}, ...]}, in the upright image's pixels.
"""

from models.core.errors import DataError
from models.data.manifest import Sample
from models.data.samples import note_unlabelled, require_images
from models.data.scan import Reading, Scan
from models.tasks.text_detection.formats.lines import icdar_lines, uber_lines
from models.tasks.text_detection.formats.outlines import has_polygons, regions
from models.tasks.text_detection.formats.pairing import is_uber, pair_files
from models.tasks.text_detection.task import TextDetectionOptions

TEXT = "text"
"""The one class."""
_LAYOUT = "An image such as img/1.jpg needs gt/gt_1.txt, with lines of x1,y1,x2,y2,x3,y3,x4,y4,text."


def read(scan: Scan, format: str | None, options: TextDetectionOptions) -> Reading:
    require_images(scan, _LAYOUT)
    pairs = pair_files(scan)
    format = format or ("uber" if any(is_uber(name) for name, _ in pairs.values()) else "icdar")
    files = {name: file for name in scan.image_names if (file := scan.image(name))}
    parse = uber_lines if format == "uber" else icdar_lines
    lines = {name: parse(scan, pairs[name][0]) for name in files if name in pairs}
    polygons = format == "uber" or has_polygons(scan, lines, files, options.polygons)
    samples = []
    for name, file in files.items():
        label, split = None, ""
        if name in pairs:
            source, split = pairs[name]
            label = {"regions": regions(scan, source, lines[name], file, polygons, options.ignore_tags)}
        samples.append(Sample(name, {"image": file}, label, split))
    written = sum(map(len, lines.values()))
    usable = sum(len(sample.label["regions"]) for sample in samples if sample.label)
    if usable < written / 2:
        message = f"Only {usable} of the {written} label lines give an outline in their image's pixels. {_LAYOUT}"
        raise DataError("bad_labels", f"{message} The other findings name the lines.")
    note_unlabelled(scan, samples, "have no label file", advice=_LAYOUT)
    if empty := [sample.key for sample in samples if sample.label and not sample.label["regions"]]:
        message = f"{len(empty)} images, this one first, have no text, and are kept as examples of background."
        scan.note("info", "negative_images", empty[0], message)
    return Reading(format, [TEXT], samples)
