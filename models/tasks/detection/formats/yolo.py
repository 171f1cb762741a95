"""YOLO labels, with Ultralytics' data.yaml or Darknet's lists."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import PurePosixPath
from typing import Any

from models.core.errors import DataError
from models.data import values
from models.data.box_lines import BoxLine
from models.data.names import printable, split_named
from models.data.scan import Scan
from models.tasks.detection.formats import textual
from models.tasks.detection.formats.classes import numbered_names
from models.tasks.detection.formats.layout import Layout
from models.tasks.detection.formats.records import Annotation, ImageRecord, RawDataset


@dataclass(frozen=True)
class _Config:
    source: str = ""
    keys: dict[str, Any] = field(default_factory=dict)


def sources(layout: Layout) -> list[str]:
    return textual.sources(layout, "yolo")


def read(layout: Layout, files: list[str]) -> RawDataset:
    config = _config(layout.scan)
    raw = textual.read_records(layout, files, partial(_annotation, keypoints="kpt_shape" in config.keys))
    _name_classes(layout.scan, raw, config)
    # In a folder that has labels, an image without a file has no objects.
    seen = {record.image for record in raw.records} | raw.skipped
    folders = {PurePosixPath(name).parent for name in seen}
    bare = [name for name in layout.files if name not in seen and PurePosixPath(name).parent in folders]
    if bare:
        message = f"{len(bare)} images, this one first, have no label file, and so count as having no objects."
        layout.scan.note("warning", "no_label_file", bare[0], message)
    raw.records += [ImageRecord(name, name, []) for name in bare]
    lists = _apply_splits(layout, raw.records, config)
    raw.records = layout.assign_splits(raw.records, layout.split_lists(files) if lists is None else lists)
    return raw


def _annotation(row: BoxLine, source: str, keypoints: bool) -> Annotation:
    where, count = f"line {row.line}", len(row.numbers)
    if count in (4, 5) or (keypoints and count > 5):
        return Annotation(row.name, row.numbers[:4], source, where)
    if count < 6 or count % 2:
        raise textual.BadRow("It needs a class, then the box's centre x, centre y, width and height, or a polygon.")
    return Annotation(row.name, [], source, where, outline=row.numbers)


def _config(scan: Scan) -> _Config:
    files = [name for name in scan.names if name.lower().endswith((".yaml", ".yml"))]
    for name in sorted(files, key=lambda name: (name.count("/"), not PurePosixPath(name).stem.startswith("data"))):
        if re.search("names|train", scan.peek(name), re.IGNORECASE):
            content = scan.document(name, "bad_class_list")
            keys = {key.strip().lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
            if "names" in keys or "train" in keys:
                return _Config(name, keys)
    return _Config()


def _names_in(config: _Config) -> dict[int, str]:
    given = config.keys["names"]
    if isinstance(given, str):
        given = given.split(",")
    names = {}
    for key, name in enumerate(given) if isinstance(given, list) else given.items():
        if (index := values.whole(key)) is None or not isinstance(name, str) or not name.strip():
            message = f"In {config.source}, `names` must be a list of names, or have lines such as `0: cat`."
            raise DataError("bad_class_list", message, config.source)
        names[index] = values.tidy(name)
    if (count := values.whole(config.keys.get("nc"))) not in (None, len(names)):
        message = f"{config.source} has `nc: {count}` but {len(names)} names. Correct the names, or remove `nc`."
        raise DataError("bad_class_list", message, config.source)
    return names


def _name_classes(scan: Scan, raw: RawDataset, config: _Config) -> None:
    annotations = [
        (annotation, values.whole(annotation.name)) for record in raw.records for annotation in record.annotations
    ]
    used = {index for _, index in annotations if index is not None}
    source, names = (config.source, _names_in(config)) if config.keys.get("names") else numbered_names(scan, used)
    if used and not names:
        message = "The classes are named by their numbers. Add a data.yaml with `names`, or a classes.txt."
        scan.note("warning", "unnamed_classes", None, message)
        source, names = "the dataset", {index: str(index) for index in used if index >= 0}
    for annotation, index in annotations:
        if index in names:
            annotation.name = names[index]
        elif values.number(annotation.name) is not None:
            place = f"In {annotation.source}, {annotation.where}"
            message = f"{place} has the class {annotation.name}, for which {source} has no name."
            raise DataError(
                "unknown_class", f"{message} Add it, or correct the number: the first is 0.", annotation.source
            )
    raw.declared = [{}]
    for index in sorted(names):
        raw.declared[0].setdefault(names[index], index)


def _apply_splits(layout: Layout, records: list[ImageRecord], config: _Config) -> list[tuple[str, str]] | None:
    """Give records the split of the folders that the config names, and return the lists that it names, if any."""
    folders = {folder.as_posix() for record in records for folder in PurePosixPath(record.image).parents}
    texts = {name for name in layout.scan.names if name.lower().endswith(".txt")}
    lists, splits = [], layout.new_splits()
    for key, given in config.keys.items():
        for path in given if isinstance(given, list) else [given]:
            if not (split := split_named(key)) or not isinstance(path, str) or not path.strip():
                continue
            if listing := _located(path, texts, config.source):
                lists.append((listing, split))
            elif folder := _located(path, folders, config.source):
                for record in records:
                    if record.image.startswith(f"{folder}/"):
                        splits.add(record.image, split, config.source)
            elif split != "test":
                message = f"`{key}: {path}` leads to no labelled image, so the folders' names give the splits."
                layout.scan.note("warning", "unused_list", config.source, message)
    for record in records:
        record.split = splits.get(record.image, "")
    return lists if lists or splits else None


def _located(path: str, names: set[str], source: str) -> str | None:
    """The name that shares the longest ending with a path, which was usually written for another machine."""
    parts = PurePosixPath(printable(path).strip().replace("\\", "/").casefold()).parts
    home = PurePosixPath(source.casefold()).parent
    folded = {name.casefold(): name for name in names}
    endings = (PurePosixPath(base, *parts[start:]) for start in range(len(parts)) for base in (home, ""))
    return next((folded[str(ending)] for ending in endings if str(ending) in folded), None)
