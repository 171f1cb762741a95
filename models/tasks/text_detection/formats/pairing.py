"""Which label file belongs to which image."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.images import has_image_suffix
from models.data.names import as_path, split_in, split_of_file, stem_of
from models.data.pairing import FileIndex, Naming
from models.data.scan import Scan

_PREFIX = re.compile(r"^(gt|truth)_")
_NAMING = Naming(
    roles=r"^(?:imgs?|images?|gts?|labels?)$",
    bare_label_stem=lambda stem: _PREFIX.sub("", stem),
    bare_data_stem=lambda stem: stem.partition(".")[0],  # TAO cuts an image's name at its first dot.
    any_word=True,
)
_LISTED = re.compile(r'"?(.+?\.\w{3,4})"?\s*[\t,; ]\s*"?(.+\.txt)["\t,; ]*', re.IGNORECASE)


def is_uber(name: str) -> bool:
    return PurePosixPath(name).name.lower().startswith("truth_")


def pair_files(scan: Scan) -> dict[str, tuple[str, str]]:
    """The label file and split of each image that has one."""
    images, texts = FileIndex(scan, naming=_NAMING), FileIndex(scan, scan.with_suffix(".txt", ".csv"), _NAMING)
    named = {label: found for label in texts.files if (found := images.paired_with(label))}
    for label, found in named.items():
        _refuse_shared(label, found)
    pairs = {
        image: (label, _split(scan, image) or _split(scan, label))
        for image, label in images.pair(named, conflict="ambiguous_labels").items()
    }
    for name in texts.files:
        if name not in named:
            pairs |= _listed(images, texts, name)
    used = defaultdict(list)
    for image, (label, _) in pairs.items():
        used[label].append(image)
        _refuse_shared(label, used[label])
    folders = {PurePosixPath(name).parent for name in used} - {PurePosixPath()}
    for name in texts.files:
        if name not in used and (_PREFIX.match(stem_of(name)) or PurePosixPath(name).parent in folders):
            scan.note("warning", "missing_image", name, "No image has this label file's name, so it was not used.")
    return pairs


def _split(scan: Scan, name: str) -> str:
    return split_in(name, scan.wrapper, any_word=True)


def _listed(images: FileIndex, texts: FileIndex, name: str) -> dict[str, tuple[str, str]]:
    """The pairs of a list file, whose lines hold an image's path and its label file's."""
    scan, pairs = images.scan, {}
    split = split_of_file(name, scan.wrapper, any_word=True)
    for number, line in enumerate(scan.peek(name).split("\n"), 1):
        if len(line) < 1000 and (paths := _paths_in(line.strip())):
            if name not in scan.used:
                scan.use_table(name)
            found = images.find(paths[0], name, split)
            labels = texts.find(paths[1], name, split) or texts.find(as_path(paths[1]).name, name, split)
            if len(found) == len(labels) == 1:
                pairs[found[0]] = (labels[0], split or _split(scan, found[0]))
            else:
                message = f"Line {number} doesn't name one image and one label file of the dataset. Skipped."
                scan.note("warning", "missing_image", name, message)
    return pairs


def _paths_in(line: str) -> tuple[str, str] | None:
    """The image's and the label file's. Among further columns, or in the other order, their suffixes tell them."""
    if (match := _LISTED.fullmatch(line)) and has_image_suffix(match[1]):
        return match[1], match[2]
    for cells in (re.split(r"[\t,;|]", line), line.split()):
        cells = [cell.strip(' "') for cell in cells]
        images = list(filter(has_image_suffix, cells))
        labels = [cell for cell in cells if cell.lower().endswith(".txt")]
        if len(images) == len(labels) == 1:
            return images[0], labels[0]
    return None


def _refuse_shared(label: str, images: list[str]) -> None:
    if len(images) > 1:
        message = f"{label} could be meant for {images[0]} or {images[1]}. Rename one, and give it its own file."
        raise DataError("ambiguous_labels", message, label)
