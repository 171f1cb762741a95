"""Arrays of [samples, coordinates, frames, joints, people], with their labels in a pickle or in JSON."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from models.core.errors import DataError
from models.data.class_lists import names_by_number, names_in_order
from models.data.names import printable, split_of_file
from models.data.scan import Scan
from models.data.spelling import folded
from models.data.values import whole
from models.tasks.skeleton.formats.documents import read_json
from models.tasks.skeleton.formats.pickles import read_pickle

_LABEL_FILE = re.compile(r"(.*?)[ _-]?labels?\.(?:pkl|pickle|json)")
_DATA_FILE = re.compile(r"(.*?)[ _-]?(?:data(?:_joint)?)?\.npy")
_MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Row:
    """One sequence of poses, before it is checked and converted."""

    file: str
    name: str
    sequence: np.ndarray
    label: str | None
    split: str


def array_rows(scan: Scan, classes: list[str]) -> Iterator[Row]:
    """`classes` name the labels' numbers. If empty, it is filled from classes.txt or the first file that has names."""
    label_files = {match[1]: name for name in scan.names if (match := _LABEL_FILE.fullmatch(name.lower()))}
    if not classes and _class_list(scan):
        classes.extend(listed_classes(scan, [label for file in label_files.values() for label in _written(scan, file)]))
    for file in label_files.values():
        if not classes and file.lower().endswith(".json"):
            classes.extend(_own_classes(read_json(scan, file)))
    for file in scan.names:
        if not (match := _DATA_FILE.fullmatch(file.lower())) or (array := _array(scan, file)) is None:
            continue
        names, labels = [str(number) for number in range(len(array))], None
        if label_file := label_files.pop(match[1], None):
            names, labels = _labels(scan, label_file, len(array), classes)
        split = split_of_file(file, scan.wrapper)
        repeated = len(set(names)) < len(names)
        for index, name in enumerate(names):
            yield Row(file, f"{index}_{name}" if repeated else name, array[index], labels and labels[index], split)
    for file in label_files.values():
        message = "No usable array has this file's name. Call the two like val_data.npy and val_label.pkl."
        scan.note("warning", "unused_labels", file, message)


def _class_list(scan: Scan) -> str | None:
    return next((name for name in scan.names if PurePosixPath(name).name.lower() == "classes.txt"), None)


def listed_classes(scan: Scan, labels: list[Any]) -> list[str]:
    """The names in classes.txt, each at the place of its number."""
    if not (file := _class_list(scan)):
        return []
    numbers = {number for label in labels if (number := whole(label)) is not None}
    if not numbers:
        return names_in_order(scan, file, set(map(str, labels)))
    names = names_by_number(scan, file, numbers)
    if unnamed := [number for number in numbers if number not in names and 0 <= number < max(names, default=0)]:
        raise DataError("unknown_class", f"{file} has no name for the label {min(unnamed)}. Add it.", file)
    return [names.get(number, str(number)) for number in range(min(max(names, default=-1) + 1, _MOST_CLASSES))]


def _written(scan: Scan, file: str) -> list[Any]:
    """A label file's labels, or none if it is damaged. That is reported later, when its array is read."""
    try:
        is_json = file.lower().endswith(".json")
        content = read_json(scan, file) if is_json else read_pickle(scan.content(file))[1]
    except (DataError, ValueError, IndexError):
        return []
    labels = content.get("labels") if isinstance(content, dict) else content
    return labels if isinstance(labels, list) else []


def _own_classes(document: Any) -> list[str]:
    own = document.get("classes") if isinstance(document, dict) else None
    return [printable(str(name)).strip() for name in own] if isinstance(own, list) else []


def _array(scan: Scan, file: str) -> np.ndarray | None:
    try:
        array: np.ndarray = np.lib.format.open_memmap(scan.path(file), "r")
    except (ValueError, EOFError, OverflowError, SyntaxError) as error:
        scan.reject("corrupt_array", file, f"It is cut off, or is no array of numbers ({error}). Save it again.")
        return None
    array = array[None] if array.ndim == 4 and 2 <= len(array) <= 4 else array  # One sequence.
    if array.ndim != 5 or array.dtype.kind not in "fiu" or not 2 <= array.shape[1] <= 4 or 0 in array.shape[1:]:
        advice = "Save numbers as [samples, coordinates (2 to 4), frames, joints, people]."
        scan.reject("wrong_shape", file, f"It is {array.dtype} of shape {list(array.shape)}. {advice}")
        return None
    return array


def _labels(scan: Scan, file: str, count: int, classes: list[str]) -> tuple[list[str], Any]:
    content: list[Any]
    if file.lower().endswith(".json"):
        document = read_json(scan, file)
        document = document if isinstance(document, dict) else {"labels": document}
        content = [document.get("sample_names") or list(range(count)), document.get("labels")]
        if own := _own_classes(document):
            classes.extend(name for name in own if name not in classes)
            return _named(file, content, count, own)
    else:
        try:
            content = read_pickle(scan.content(file))
        except ValueError as error:
            advice = 'Pickle a pair of plain lists, or save {"sample_names": [...], "labels": [...]} as JSON.'
            raise DataError("unreadable_labels", f"{file} can't be used: {error}. {advice}", file) from None
    return _named(file, content, count, classes)


def _named(file: str, content: list[Any], count: int, classes: list[str]) -> tuple[list[str], list[str]]:
    def plain(values: Any) -> bool:
        return isinstance(values, list) and all(isinstance(value, str | int | float) for value in values)

    if len(content) != 2 or not all(map(plain, content)):
        raise DataError("unreadable_labels", f"{file} must hold a list of sample names and a list of labels.", file)
    if wrong := [len(values) for values in content if len(values) != count]:
        message = f"{file} lists {wrong[0]} samples, but its array has {count}. Save the two together."
        raise DataError("label_count", message, file)
    labels, known = [], set(map(folded, classes))
    for name, label in zip(*content, strict=True):
        if isinstance(label, str) and classes and folded(label) not in known:
            if not label.strip().isdecimal():
                message = f"{file} gives {name} the label '{label}', which is none of its classes. Add it to them."
                raise DataError("unknown_class", message, file)
            label = int(label.strip()[:20])
        if not isinstance(label, str) and not (0 <= label < (len(classes) or 10**9) and label % 1 == 0):
            message = f"{file} gives {name} the label {label}. Labels are whole numbers from 0"
            raise DataError("unknown_class", f"{message}{f' to {len(classes) - 1}' if classes else ''}.", file)
        labels.append(label if isinstance(label, str) else classes[int(label)] if classes else str(int(label)))
    names = [re.sub(r"[/\\]", "_", printable(str(name)))[:200] for name in content[0]]
    return names, [printable(label).strip() for label in labels]
