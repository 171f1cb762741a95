"""Pascal VOC: an XML file for each image."""

import re
from pathlib import PurePosixPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from models.data import values
from models.data.names import split_in
from models.data.scan import HEAD_BYTES, Scan
from models.tasks.detection.formats.classes import declared_names
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.records import Annotation, ImageRecord, RawDataset
from models.tasks.detection.formats.values import flag, size

_ROOT = re.compile(r"<(?:\w+:)?annotation[\s>/]", re.IGNORECASE)
_DECLARATION = re.compile(r"<\?xml[^>]*\?>")
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")
_BARE_AMPERSAND = re.compile(r"(<!\[CDATA\[.*?\]\]>)|&(?!#?\w+;)", re.DOTALL)
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def sources(layout: Layout) -> list[str]:
    files = [name for name in layout.scan.names if name.lower().endswith(".xml")]
    labels = {name for name in files if _ROOT.search(layout.scan.peek(name, HEAD_BYTES))}
    # An empty or damaged XML file with an image's name counts too, so that it is reported.
    return [name for name in files if name in labels or (labels and layout.paired_with(name))]


def read(layout: Layout, files: list[str]) -> RawDataset:
    scan, raw = layout.scan, RawDataset()
    for source in files:
        try:
            root = _parse(scan, source)
            annotations = [_annotation(item, f"object {n}", source) for n, item in enumerate(root.findall("object"), 1)]
        except (ParseError, ValueError, LookupError) as error:
            scan.reject("bad_labels", source, f"It can't be read as VOC labels ({error}). Save it again.")
            raw.skipped.update(layout.paired_with(source))
            continue
        if image := _image(layout, source, (root.findtext("filename") or "").strip()):
            declared = size(root.findtext("size/width"), root.findtext("size/height"))
            raw.records.append(ImageRecord(image, source, annotations, size=declared))
    raw.declared = declared_names(
        scan, {annotation.name for record in raw.records for annotation in record.annotations}
    )
    raw.records = layout.assign_splits(raw.records, layout.split_lists([]))
    return raw


def _parse(scan: Scan, source: str) -> Element:
    raw = scan.content(source)
    # The parser itself can't read declared encodings of several bytes a character, such as GBK.
    text = raw.decode(declared[1].decode()) if (declared := _ENCODING.match(raw)) else scan.text(source)
    # Tools write paths and class names without escaping them.
    text = _BARE_AMPERSAND.sub(lambda match: match[1] or "&amp;", _DECLARATION.sub("", text, count=1))
    root: Element = fromstring(text.replace("&nbsp;", " "))
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise ValueError(f"its outer element is <{root.tag}>, not <annotation>")
    return root


def _image(layout: Layout, source: str, written: str) -> str | None:
    """The stem comes first, since people rename files and leave <filename> as it was."""
    names = layout.paired_with(source)
    if len(names) > 1:
        names = [name for name in names if PurePosixPath(name).name.casefold() == written.casefold()] or names
    if not names and written:
        found = layout.find_moved(written, source, split_in(source))
        # An image that has its own label file is not this one's.
        names = [name for name in found if not _has_labels(layout.scan, source, name)]
    return layout.one(names, source, written or PurePosixPath(source).stem)


def _has_labels(scan: Scan, source: str, image: str) -> bool:
    path = scan.path(source)
    return path.with_name(PurePosixPath(image).stem + path.suffix).exists()


def _annotation(item: Element, where: str, source: str) -> Annotation:
    name = values.tidy(item.findtext("name") or "")
    if not name:
        raise ValueError(f"{where} has no <name>")
    corners = values.numbers([item.findtext(f"bndbox/{corner}") for corner in CORNERS])
    kept = {"difficult": True} if flag(item.findtext("difficult")) else {}
    return Annotation(name, corners, source, where, flag(item.findtext("iscrowd")), kept=kept)
