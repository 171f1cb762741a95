"""The classes of a detection dataset: its files of names, one spelling for each, and those that are ignored."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath

from models.core.errors import DataError
from models.data import values
from models.data.class_lists import names_by_number, names_in_order
from models.data.scan import Scan
from models.data.spelling import folded, one_spelling, twins
from models.tasks.detection.formats.records import RawDataset

_LIST = re.compile(r"(?:_?classes|class[ _-]?(?:names|list|map)|label[ _-]?(?:map|list|names)|labels)\.txt")
_TABLE = re.compile(r"(?:classes|class[ _-]?(?:names|list|map|mapping))\.csv")
_IGNORED = re.compile(r"void|ignored?(?: regions?)?|unlabell?ed|don'?t ?care")


@dataclass(frozen=True)
class Classes:
    names: list[str]
    ids: dict[str, int]
    meaning: dict[str, str | None]
    """The class of each spelling. None marks a region to ignore."""


def is_class_list(name: str) -> bool:
    file = PurePosixPath(name).name.lower()
    return bool(_LIST.fullmatch(file) or _TABLE.fullmatch(file)) or file.endswith((".names", ".labels"))


def _lists(scan: Scan) -> list[str]:
    return sorted(filter(is_class_list, scan.names), key=lambda name: name.count("/"))


def nearest_lists(lists: Collection[str], *folders: str) -> list[str]:
    """The lists that share the most leading folders with one of `folders`, and of those the least deep."""

    def nearness(file: str) -> tuple[int, int]:
        shared = (PurePosixPath(posixpath.commonpath([posixpath.dirname(file), folder])) for folder in folders)
        return max(len(path.parts) for path in shared), -file.count("/")

    best = max(map(nearness, lists))
    return [file for file in lists if nearness(file) == best]


def name_classes(scan: Scan, raw: RawDataset, configured: dict[str, dict[int, str]]) -> None:
    """Replace class numbers by the names in the nearest list. `configured` has the names in each data.yaml."""
    used = {index for name in raw.names() if (index := values.whole(name)) is not None}
    beside = set(map(posixpath.dirname, configured))
    files = [file for file in _lists(scan) if posixpath.dirname(file) not in beside]
    lists = configured | {file: names for file in files if (names := names_by_number(scan, file, used))}
    if (
        not lists
        and scan.base
        and scan.base.format in ("yolo", "csv")
        and (ids := scan.base.details.get("category_ids"))
    ):
        lists = {"the base dataset": {id: name for name, id in ids.items()}}
    if not lists:
        if used:
            message = "The classes are named by their numbers. Add a data.yaml with `names`, or a classes.txt."
            scan.note("warning", "unnamed_classes", None, message)
        lists = {"the dataset": {index: str(index) for index in used if index >= 0}}

    @cache
    def list_for(*folders: str) -> str:
        # labelImg's list grows as classes are added, so an older folder has the start of a newer one's.
        first, *others = nearest_lists(lists, *folders)
        longer = (file for file in lists if lists[first].items() <= lists[file].items())
        fullest = max(longer, key=lambda file: len(lists[file]))
        _require_agreement(lists, fullest, others)
        return fullest

    chosen = [list_for(posixpath.dirname(record.source), posixpath.dirname(record.image)) for record in raw.records]
    if len(set(chosen)) == 1:  # A second list for the same labels is no list of another folder.
        above = [file for file in lists if PurePosixPath(chosen[0]).is_relative_to(PurePosixPath(file).parent)]
        _require_agreement(lists, chosen[0], above)
    for record, source in zip(raw.records, chosen, strict=True):
        for annotation in record.annotations:
            if (index := values.whole(annotation.name)) in lists[source]:
                annotation.name = lists[source][index]
            elif values.number(annotation.name) is not None:
                place = f"In {annotation.source}, {annotation.where}"
                message = f"{place} has the class {annotation.name}, for which {source} has no name."
                fix = "Add it, or correct the number: the first is 0."
                raise DataError("unknown_class", f"{message} {fix}", annotation.source)
    for source in dict.fromkeys(chosen):
        raw.declared.append({})
        for index, name in sorted(lists[source].items()):
            raw.declared[-1].setdefault(name, index)


def _require_agreement(lists: dict[str, dict[int, str]], fullest: str, others: list[str]) -> None:
    for file in others:
        if not lists[file].items() <= lists[fullest].items():
            message = f"{file} and {fullest} number the same labels' classes differently. Remove the wrong one."
            raise DataError("bad_class_list", message, file)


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
