"""List files: text lines of an image and its label, or a spreadsheet's table of them."""

import posixpath
import re
from collections.abc import Callable

from models.core.errors import DataError
from models.data.file_lists import FileList, ListedLabels, may_be_list, read_file_list
from models.data.names import split_named, split_of_file, stem_of
from models.data.pairing import FileIndex
from models.data.scan import Scan
from models.data.split_lists import note_unused_list
from models.data.tables import Row, unquoted
from models.tasks.classification.formats.folders import Placed

_LIST_NAMES = re.compile(r"_?(labels?|annotations?|list|images|classes|gt|ground[ _-]?truth)")
_LABEL_TITLES = ("label", "class", "classname", "labelname", "category", "target", "choice", "labels", "classid", "y")
_MOST_CANDIDATES = 200


def place_by_list(scan: Scan, by_folder: dict[str, Placed], required: bool) -> dict[str, Placed]:
    """What the dataset's list files say. An entry with no label has None, for its folder to fill in."""
    index, listed = FileIndex(scan), ListedLabels(scan)
    has_folders = len({place.label for place in by_folder.values()} - {None}) > 1
    names = list(filter(may_be_list, scan.names))
    if has_folders and not required:  # Beside class folders, a file must be named like a list to overrule them.
        names = list(filter(_is_named_like_list, names))
    for name in names[:_MOST_CANDIDATES]:
        if not _is_class_list(scan, name) and (found := read_file_list(index, name, _LABEL_TITLES)):
            found.table.check_quotes()
            listed.add(found, split_of_file(name), index.find, _label_reader(found))
        elif _is_meant_as_list(name, has_folders) and scan.text(name).strip():
            note_unused_list(scan, name)
    if required and not listed.splits:
        raise DataError("no_usable_data", "No list file was found. Add train.txt, with lines such as `cat/1.jpg cat`.")
    return {
        name: Placed(split or by_folder[name].split, listed.labels.get(name), listed.sources[name])
        for name, split in listed.splits.items()
    }


def _is_named_like_list(name: str) -> bool:
    return bool(_LIST_NAMES.fullmatch(stem_of(name)) or split_of_file(posixpath.basename(name)))


def _is_class_list(scan: Scan, name: str) -> bool:
    """A labels.txt of bare words names classes, even if some image is named like a class."""
    return bool(_LIST_NAMES.fullmatch(stem_of(name))) and not re.search(r"[./\\,;\t]", scan.peek(name))


def _is_meant_as_list(name: str, has_folders: bool) -> bool:
    is_table = name.lower().endswith((".csv", ".tsv")) and stem_of(name).startswith(("label", "annotation"))
    return (is_table and not has_folders) or bool(split_named(stem_of(name)))


def _label_reader(found: FileList) -> Callable[[Row], str]:
    """The label is in one column, or each class has a column in which a 1 marks it."""
    table = found.table
    others = table.filled_columns(but=(found.file_column, found.split_column))
    if found.label_column is not None or len(others) <= 1:
        column = next(iter(others), None) if found.label_column is None else found.label_column
        return lambda row: unquoted(row[column])
    if max(others) >= len(table.titles) or {row[at] for row in table.rows for at in others} - {"0", "1", ""}:
        message = f"{table.file} has several columns that could be the label. Add a title row that calls one `label`."
        raise DataError("ambiguous_list", message, table.file)

    def marked(row: Row) -> str:
        names = [table.titles[at] for at in others if row[at] == "1"]
        if len(names) > 1:
            message = f"{table.source(row)} marks {len(names)} classes. An image can have one."
            raise DataError("conflicting_labels", message, table.file)
        return "".join(names)

    return marked
