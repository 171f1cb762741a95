"""The classes of a detection dataset: its files of names, one spelling for each, and those that are ignored."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import PurePosixPath

from models.data.detection.drafts import Draft
from models.data.scan import Scan
from models.data.segmentation.legend import read_entries
from models.data.values import tidy
from models.errors import DataError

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


def _readings(scan: Scan, file: str) -> list[dict[int, str]]:
    """A file as a table, which may have headings and numbers, and as bare lines, of which any may be a name."""
    text = scan.text(file)
    bare = dict(enumerate(name for line in text.split("\n") if (name := tidy(line))))
    try:
        entries = read_entries(file, text)
    except DataError:
        return [bare]
    return [{at if entry.value is None else entry.value: tidy(entry.name) for at, entry in enumerate(entries)}, bare]


def _lists(scan: Scan) -> list[str]:
    return sorted(filter(is_class_list, scan.names), key=lambda name: name.count("/"))


def numbered_names(scan: Scan, used: set[int]) -> tuple[str, dict[int, str]]:
    """The file that names the class numbers, and its names."""
    found = {file: max(_readings(scan, file), key=lambda names: len(used & set(names))) for file in _lists(scan)}
    fullest = max(found, key=lambda file: len(found[file]), default="")
    for file, names in found.items():
        if not names.items() <= found[fullest].items():
            message = f"{file} and {fullest} number the classes differently. Make the labels agree on one list."
            raise DataError("bad_class_list", message, file)
    return fullest, found.get(fullest, {})


def declared_names(scan: Scan, used: set[str]) -> list[dict[str, int | None]]:
    """For formats whose labels hold names, where a list only gives their order and spelling."""
    wanted, declared = set(map(_folded, used)), []

    def covered(names: dict[int, str]) -> int:
        return len(wanted & set(map(_folded, names.values())))

    for file in _lists(scan):
        names = max(_readings(scan, file), key=covered)
        if covered(names):
            declared.append(dict.fromkeys(names.values(), None))
        elif used:
            scan.note("warning", "unused_class_list", file, "None of its names is a label, so it was not used.")
    return list(declared)


def _folded(name: str) -> str:
    # A single letter's case is its meaning. KITTI has no spaces in names, so tools put underscores.
    return (name.casefold().replace("_", " ").strip() or name) if len(name) > 1 else name


def settle(scan: Scan, draft: Draft) -> Classes:
    counts = Counter(mark.name for page in draft.pages for mark in page.marks)
    listed = list(dict.fromkeys(name for names in draft.declared for name in names))
    kept = _one_spelling(scan, draft, [*listed, *(name for name, _ in counts.most_common())])
    used = {kept[name] for name in counts}
    names = list(dict.fromkeys([*(kept[name] for name in listed), *sorted(used)]))
    names = [name for name in names if name in used or _folded(name) != "background"]
    # A void is also a kind of defect, and must be meant as one where there is no other class.
    ignored = [name for name in names if _IGNORED.fullmatch(_folded(name)) and list(map(_folded, names)) != ["void"]]
    for name in ignored:
        message = f"The class '{name}' is ignored: its boxes are neither learnt nor scored. Rename it to learn it."
        scan.note("info", "ignored_class", None, message)
    names = [name for name in names if name not in ignored]
    meaning = {name: None if own in ignored else own for name, own in kept.items()}
    return Classes(names, _ids(draft, kept, names), meaning)


def _one_spelling(scan: Scan, draft: Draft, names: list[str]) -> dict[str, str]:
    """`Cat` and `cat` are one class, unless one list declares both."""
    twins = {key for names in draft.declared for key, count in Counter(map(_folded, names)).items() if count > 1}
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        spellings[(_folded(name), name if _folded(name) in twins else "")].append(name)
    for first, *others in spellings.values():
        for other in others:
            scan.note("info", "class_spelling", None, f"The label '{other}' was read as the class '{first}'.")
    return {name: group[0] for group in spellings.values() for name in group}


def _ids(draft: Draft, kept: dict[str, str], names: list[str]) -> dict[str, int]:
    """The first id that each class was given. Where files disagree and two classes have one id, the later moves."""
    given: dict[str, int] = {}
    for declared in draft.declared:
        for name, id in declared.items():
            if id is not None:
                given.setdefault(kept[name], id)
    ids: dict[str, int] = {}
    for name in names if given else ():
        taken = name not in given or given[name] in ids.values()
        ids[name] = max([*given.values(), *ids.values()]) + 1 if taken else given[name]
    return ids
