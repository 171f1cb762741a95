"""Which label file belongs to which image."""

import re
from collections import defaultdict
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.finder import ImageFinder
from models.data.images import has_image_suffix
from models.data.names import printable
from models.data.places import split_of
from models.data.scan import Scan

_PREFIX = re.compile(r"^(gt|truth)_")
_LISTED = re.compile(r'"?(.+?\.\w{3,4})"?\s*[\t,; ]\s*"?(.+\.txt)["\t,; ]*', re.IGNORECASE)


def is_uber(name: str) -> bool:
    return PurePosixPath(name).name.lower().startswith("truth_")


def pair_files(scan: Scan) -> dict[str, tuple[str, str]]:
    """The label file and split of each image that has one."""
    texts = [name for name in scan.names if PurePosixPath(name).suffix.lower() in (".txt", ".csv")]
    by_stem = defaultdict(list)
    for name in texts:
        for stem in {_stem(name), _PREFIX.sub("", _stem(name))}:
            by_stem[stem].append(name)
    pairs = {}
    for image in scan.image_names:
        # TAO cuts an image's name at its first dot.
        stems = (_stem(image), PurePosixPath(image).name.casefold(), _stem(image).partition(".")[0])
        split = split_of(scan, image)
        for stem in stems:
            if fitting := [name for name in by_stem[stem] if not split or split_of(scan, name) in ("", split)]:
                label = _nearest(image, fitting)
                pairs[image] = (label, split or split_of(scan, label))
                break
    finder, named = ImageFinder(scan), {label for label, _ in pairs.values()}
    for name in texts:
        if name not in named:
            pairs |= _listed(scan, finder, name, by_stem)
    _refuse_shared(pairs)
    used = {label for label, _ in pairs.values()}
    folders = {PurePosixPath(name).parent for name in used} - {PurePosixPath()}
    for name in texts:
        if name not in used and (_PREFIX.match(_stem(name)) or PurePosixPath(name).parent in folders):
            scan.note("warning", "missing_image", name, "No image has this label file's name, so it was not used.")
    return pairs


def _stem(name: str) -> str:
    return PurePosixPath(name).stem.strip().casefold()


def _nearest(path: str, labels: list[str]) -> str:
    """The label file that has the most folders in common with a path."""

    def nearness(label: str) -> tuple[int, int]:
        sides = [PurePosixPath(name.casefold()).parent.parts for name in (path, label)]
        return len(set(sides[0]) & set(sides[1])), sum(a == b for a, b in zip(*sides, strict=False))

    first, *others = sorted(labels, key=nearness, reverse=True)
    if others and nearness(others[0]) == nearness(first):
        raise DataError(
            "ambiguous_labels", f"Both {first} and {others[0]} could be meant for {path}. Remove one.", first
        )
    return first


def _listed(scan: Scan, finder: ImageFinder, name: str, by_stem: dict[str, list[str]]) -> dict[str, tuple[str, str]]:
    """The pairs of a list file, whose lines hold an image's path and its label file's."""
    pairs, split = {}, split_of(scan, name, by_stem=True)
    for number, line in enumerate(scan.text(name).split("\n"), 1):
        if len(line) < 1000 and (paths := _paths_in(line.strip())):
            written = printable(paths[1]).replace("\\", "/")
            images = finder.find(paths[0], name, split)
            labels = [label for label in by_stem.get(_stem(written), []) if _stem(label) == _stem(written)]
            if len(images) == 1 and labels:
                pairs[images[0]] = (_nearest(written, labels), split or split_of(scan, images[0]))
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
        images, labels = (
            list(filter(has_image_suffix, cells)),
            [cell for cell in cells if cell.lower().endswith(".txt")],
        )
        if len(images) == len(labels) == 1:
            return images[0], labels[0]
    return None


def _refuse_shared(pairs: dict[str, tuple[str, str]]) -> None:
    owners: dict[str, str] = {}
    for image, (label, _) in pairs.items():
        if owners.setdefault(label, image) != image:
            message = f"{label} could be meant for {owners[label]} or {image}. Rename one, and give it its own file."
            raise DataError("ambiguous_labels", message, label)
