"""The classes of a detection dataset: its files of names, one spelling for each, and those that are ignored."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data.class_lists import names_by_number, names_in_order
from models.data.scan import Scan
from models.data.spelling import folded, one_spelling, twins
from models.tasks.detection.formats.records import RawDataset

_LIST = re.compile(r"(?:_?classes|class[ _-]?(?:names|list|map)|label[ _-]?(?:map|list|names)|labels)\.txt")
_IGNORED = re.compile(r"void|ignored?(?: regions?)?|unlabell?ed|don'?t ?care")


@dataclass(frozen=True)
class Classes:
    names: list[str]
    ids: dict[str, int]
    meaning: dict[str, str | None]
    """The class of each spelling. None marks a region to ignore."""


def is_class_list(name: str) -> bool:
    file = PurePosixPath(name).name.lower()
    return bool(_LIST.fullmatch(file)) or file.endswith((".names", ".labels"))


def _lists(scan: Scan) -> list[str]:
    return sorted(filter(is_class_list, scan.names), key=lambda name: name.count("/"))


def numbered_names(scan: Scan, used: set[int]) -> tuple[str, dict[int, str]]:
    """The file that names the class numbers, and its names."""
    found = {file: names_by_number(scan, file, used) for file in _lists(scan)}
    if not found and scan.base and scan.base.format == "yolo":
        return "the base dataset", {id: name for name, id in scan.base.details["category_ids"].items()}
    fullest = max(found, key=lambda file: len(found[file]), default="")
    for file, names in found.items():
        if not names.items() <= found[fullest].items():
            message = f"{file} and {fullest} number the classes differently. Make the labels agree on one list."
            raise DataError("bad_class_list", message, file)
    return fullest, found.get(fullest, {})


def declared_names(scan: Scan, used: set[str]) -> list[dict[str, int | None]]:
    """The class lists of a format whose labels hold names. They only give the order and the spelling."""
    wanted = set(map(folded, used))
    declared: list[dict[str, int | None]] = []
    for file in _lists(scan):
        names = names_in_order(scan, file, used)
        if wanted & set(map(folded, names)):
            declared.append(dict.fromkeys(names))
        elif used:
            scan.note("warning", "unused_class_list", file, "None of its names is a label, so it was not used.")
    return declared


def resolve_classes(scan: Scan, raw: RawDataset) -> Classes:
    """The classes in order: those that a file declares, then the others by name."""
    counts = Counter(annotation.name for record in raw.records for annotation in record.annotations)
    listed = list(dict.fromkeys(name for names in raw.declared for name in names))
    kept = one_spelling(scan, listed, counts.elements(), {key for names in raw.declared for key in twins(names)})
    used = {kept[name] for name in counts}
    names = list(dict.fromkeys([*(kept[name] for name in listed), *sorted(used)]))
    names = [name for name in names if name in used or folded(name) != "background"]
    # `void` usually marks regions to ignore. As the only class, it is the manufacturing defect of that name.
    ignored = [name for name in names if _IGNORED.fullmatch(folded(name)) and list(map(folded, names)) != ["void"]]
    for name in ignored:
        message = f"The class '{name}' is ignored: its boxes are neither learnt nor scored. Rename it to learn it."
        scan.note("info", "ignored_class", None, message)
    names = [name for name in names if name not in ignored]
    meaning = {name: None if own in ignored else own for name, own in kept.items()}
    return Classes(names, _ids(raw, kept, names), meaning)


def _ids(raw: RawDataset, kept: dict[str, str], names: list[str]) -> dict[str, int]:
    """The first id that each class was given. Where files disagree and two classes have one id, the later moves."""
    given: dict[str, int] = {}
    for declared in raw.declared:
        for name, id in declared.items():
            if id is not None:
                given.setdefault(kept[name], id)
    ids: dict[str, int] = {}
    for name in names if given else ():
        taken = name not in given or given[name] in ids.values()
        ids[name] = max([*given.values(), *ids.values()]) + 1 if taken else given[name]
    return ids
