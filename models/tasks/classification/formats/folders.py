"""The split and class that an image's folders give it."""

import posixpath
from collections import defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.names import split_named
from models.data.scan import Scan

Folders = dict[str, tuple[str, ...]]
"""Each image's folders, outermost first."""

_CONTAINERS = {"images", "image", "img", "imgs", "data", "jpegimages"}
_OF_OTHER_TASKS = {"masks", "labels", "annotations", "segmentationclass"}


@dataclass(frozen=True)
class Placed:
    """A file's split and class. Either may be unknown."""

    split: str = ""
    label: str | None = None
    source: str = ""
    """The list file and line that gave the label, if one did."""


def place_by_folder(scan: Scan, names: list[str] | None = None) -> dict[str, Placed]:
    """Understands class/..., split/class/... and class/split/..., at any depth. `names` default to the images."""
    paths = {name: (scan.wrapper / name).parent.parts for name in names or scan.image_names}
    shared = PurePosixPath(posixpath.commonpath(["/".join(parts) for parts in paths.values()])).parts
    below = {name: parts[len(shared) :] for name, parts in paths.items()}
    tops = {parts[0].lower() for parts in below.values() if parts}
    if tops & _OF_OTHER_TASKS and tops <= _OF_OTHER_TASKS | _CONTAINERS:
        message = f"The folders {' and '.join(sorted(tops))} look like images with masks, not like classes."
        raise DataError("wrong_task", f"{message} Upload the dataset with the task segmentation.")
    if _splits_come_first(below):
        return _within_splits(below)
    if len(shared) > 1 and not tops and split_named(shared[-2]):  # One class of one split.
        return _within_splits(dict.fromkeys(below, shared[-2:]))
    if scan.base and shared and not tops and not split_named(shared[-1]) and shared[-1].lower() not in _CONTAINERS:
        if shared[-1] not in scan.base.classes:
            advice = "If its images have no labels, name it unlabelled."
            scan.note("warning", "new_class", None, f"The folder '{shared[-1]}' is read as a new class. {advice}")
        return dict.fromkeys(below, Placed("", shared[-1]))  # A version may bring just one class.
    inner = [part for part in shared if part.lower() not in _CONTAINERS]
    split = (split_named(inner[-1]) if inner else None) or ""
    splits_second = all(len(parts) > 1 and split_named(parts[1]) for parts in below.values() if parts)
    placed = {}
    for name, parts in below.items():
        own = (split_named(parts[1]) or "") if parts and splits_second else split
        unlabelled = not parts or "unlabelled" in (split_named(parts[0]), own)
        placed[name] = Placed(own, None if unlabelled else parts[0])
    return placed


def _splits_come_first(below: Folders) -> bool:
    """Whether the top folders are splits. One named train may also be a class, beside car and bus."""
    tops = {parts[0] for parts in below.values() if parts}
    inside = [parts for parts in below.values() if parts and split_named(parts[0]) not in (None, "unlabelled")]
    if not inside:
        return False
    if all(map(split_named, tops)):
        return True
    # Splits have class folders in them, and either come in pairs or hold most of the images.
    nested = {split_named(parts[0]) for parts in inside if len(parts) > 1}
    return len(nested) > 1 or (len(nested) == 1 and len(inside) > len(below) / 2)


def _within_splits(below: Folders) -> dict[str, Placed]:
    """Reads split/class/..."""
    groups: dict[str, Folders] = defaultdict(dict)
    for name, parts in below.items():
        groups[parts[0] if parts else ""][name] = parts[1:]
    placed = {}
    for top, group in groups.items():
        split = split_named(top) or ""
        while _only_wraps(group, top):
            group = {name: parts[1:] for name, parts in group.items()}
        for name, parts in group.items():
            placed[name] = Placed(split, parts[0] if parts and split not in ("", "unlabelled") else None)
    return {name: placed[name] for name in below}


def _only_wraps(group: Folders, top: str) -> bool:
    """Whether a split's images all lie in one more folder that is no class, as in train/images or test/test."""
    inner = {PurePosixPath(*parts[:1]).name for parts in group.values()}
    return len(inner) == 1 and (name := inner.pop()) != "" and (name.lower() in _CONTAINERS or name == top)
