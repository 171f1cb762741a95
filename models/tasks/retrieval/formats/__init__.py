"""Retrieval: a folder for each class, under train, reference and query, or laid out as for classification."""

import re
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.names import split_named
from models.data.samples import image_samples, note_unlabelled, require_images
from models.data.scan import Reading, Scan
from models.data.values import tidy
from models.tasks.classification.formats import class_label, class_reading
from models.tasks.classification.formats.folders import Placed, place_by_folder
from models.tasks.classification.formats.naming import class_names
from models.tasks.classification.task import FolderOptions
from models.tasks.retrieval.queries import note_oddities, with_queries

_ROLE = re.compile(r"(?:(?P<reference>references?|gallery)|(?P<val>query|queries))(?:[ _-]?(?:set|data|images?))?")
_CLASS_MAP = re.compile(r"class[ _-]?map\.ya?ml", re.IGNORECASE)


def read(scan: Scan, format: str | None, options: FolderOptions) -> Reading:
    require_images(scan, "Put them in a folder for each class.")
    placed, classes = class_names(scan, _place_by_role(scan) or place_by_folder(scan, options.class_folder), {})
    shown = _display_names(scan, classes)
    entries = (
        (name, class_label(shown[place.label]), place.split or "train") if place.label else (name, None, "")
        for name, place in placed.items()
    )
    samples = image_samples(scan, entries)
    note_unlabelled(scan, samples, "are in no class folder", advice="They serve as queries.")
    samples = with_queries(scan, samples)
    note_oddities(scan, samples)
    return class_reading("folders", shown.values(), samples)


def _role(folder: str) -> str | None:
    match = _ROLE.fullmatch(folder.strip().lower())
    return match.lastgroup if match else None


def _place_by_role(scan: Scan) -> dict[str, Placed]:
    """Reads folders of references and queries. Empty if there are none: a class may also be called `gallery`."""
    paths = {name: PurePosixPath(name).parent.parts for name in scan.image_names}
    if _role(scan.wrapper.name) and not any(split_named(part) for parts in paths.values() for part in parts[:1]):
        paths = {name: (scan.wrapper.name, *parts) for name, parts in paths.items()}
    owners = {parts[-2] for parts in paths.values() if len(parts) > 1 and _role(parts[-1])}
    if len(owners) > 1 and not any(map(split_named, owners)):  # As in cola/reference/1.jpg.
        paths = {name: parts[:-3:-1] for name, parts in paths.items()}
    above_classes = any(_role(part) for parts in paths.values() for part in parts[:-1])
    beside_splits = any(len(parts) > 1 and split_named(parts[0]) for parts in paths.values())
    if not (above_classes or (beside_splits and any(_role(parts[0]) for parts in paths.values() if parts))):
        return {}
    return {name: _place(parts) for name, parts in paths.items()}


def _place(folders: tuple[str, ...]) -> Placed:
    for depth, folder in enumerate(folders):
        if split := _role(folder) or split_named(folder):
            below = folders[depth + 1 :]
            if len(below) > 1 and (inner := _role(below[0])):  # As in val/reference/cola/1.jpg.
                split, below = inner, below[1:]
            if len(below) > 1 and below[0].lower() in ("images", folder.lower()):
                below = below[1:]
            return Placed(split, below[0] if below and split != "unlabelled" else None)
    return Placed()


def _display_names(scan: Scan, classes: list[str]) -> dict[str, str]:
    """Each class's name in class_map.yaml, or else its folder's."""
    file = next((name for name in scan.names if _CLASS_MAP.fullmatch(PurePosixPath(name).name)), None)
    names: dict[str, str] = {}
    if file:
        names = scan.document(file, "bad_class_map") or {}
        if not isinstance(names, dict) or not all(isinstance(name, str) and name.strip() for name in names.values()):
            raise DataError("bad_class_map", f"Each line of {file} must be like `folder: name to show`.", file)
    names = {tidy(folder): tidy(name) for folder, name in names.items()}
    folded = {folder.casefold(): name for folder, name in names.items()}
    for folder in classes:
        if file and tidy(folder).casefold() not in folded:
            scan.note("warning", "class_not_mapped", file, f"It does not name '{folder}', which keeps that name.")
    return {folder: names.get(folder) or folded.get(tidy(folder).casefold(), folder) for folder in classes}
