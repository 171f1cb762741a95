"""List files: which image each row means, and its split."""

import re
from pathlib import PurePosixPath

from models.core.contract import Json
from models.core.errors import DataError
from models.data.names import printable, split_in, split_named, split_of_file
from models.data.pairing import FileIndex
from models.data.scan import Scan
from models.data.split_lists import ListedSplits
from models.tasks.text_recognition.formats.alphabet import is_character_list
from models.tasks.text_recognition.formats.rows import Row, rows_of

_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")
_NEVER_LISTS = re.compile(r"licen[cs]e|readme|credit|attribution|copyright", re.IGNORECASE)


def read_lists(scan: Scan) -> dict[str, tuple[Json | None, str]]:
    """The label and split of every image that a list names."""
    index, splits = FileIndex(scan), ListedSplits(scan)
    labels: dict[str, Json] = {}
    sources: dict[str, str] = {}
    for name in filter(_may_be_list, scan.names if scan.image_names else []):
        for row, image, split in _found(scan, index, name):
            splits.add(image, split, name)
            if text := printable(row.text).replace("\xa0", " ").strip():
                source, earlier = f"Line {row.line} of {name}", labels.setdefault(image, {"text": text})["text"]
                if text != earlier:
                    message = f"{source} labels {image} '{text}'. {sources[image]} labels it '{earlier}'. Remove one."
                    raise DataError("conflicting_labels", message, name)
                sources[image] = source
    return {image: (labels.get(image), split) for image, split in splits.items()}


def _may_be_list(name: str) -> bool:
    path = PurePosixPath(name)
    return path.suffix.lower() in _SUFFIXES and not _NEVER_LISTS.search(path.stem) and not is_character_list(name)


def _found(scan: Scan, index: FileIndex, name: str) -> list[tuple[Row, str, str]]:
    """Each row that names an image, with that image and its split."""
    own, of_folder = split_of_file(name, scan.wrapper, any_word=True), split_in(name, scan.wrapper, any_word=True)
    rows = rows_of(scan.text(name), name, lambda text: bool(index.find(text, name, own)))
    found, missing = [], []
    for row in rows:
        source = f"Line {row.line} of {name}"
        split = split_named(row.split) if row.split else own
        if split is None:
            raise DataError("bad_split", f"{source} has the split '{row.split}'. Use train, val or test.", name)
        images = index.find(row.image, name, split)
        if of_folder == own != "":
            # Splits often number their images alike, so another split's image is no stand-in for a missing one.
            images = [image for image in images if split_in(image, scan.wrapper, any_word=True) in ("", own)]
        if len(images) > 1:
            message = f"{source} could mean {images[0]} or {images[1]}. Write the image's whole path."
            raise DataError("ambiguous_image", message, name)
        if images:
            found.append((row, images[0], split or split_in(images[0], scan.wrapper, any_word=True)))
        else:
            missing.append(f"{source} names no image of the dataset: '{row.image[:200]}'. Skipped.")
    if not found:
        scan.note("warning", "unused_list", name, "None of its lines starts with the path of an image of the dataset.")
        return []
    for message in missing:
        scan.note("warning", "missing_image", name, message)
    return found
