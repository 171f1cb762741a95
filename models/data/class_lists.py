"""Files of class names, such as classes.txt: one name a line, a table with values or colours, or JSON."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from models.core.errors import DataError
from models.data.scan import Scan
from models.data.spelling import folded
from models.data.tables import SPACES, content_lines, plain_title, read_table, typed_lines
from models.data.values import tidy, whole

_NAME_TITLES = ["name", "classname", "labelname", "categoryname", "names", "classnames", "labelnames"]
_NAME_TITLES += ["class", "classes", "label", "labels", "category", "categories"]
_VALUE_TITLES = [a + b for a in ("", "class", "label", "pixel", "mask") for b in ("id", "index", "value", "number")] + [
    "label",
    "class",
    "category",
]
_COLOUR_TITLES = (("r", "red"), ("g", "green"), ("b", "blue"), ("colour", "color", "colorrgb", "rgb", "hex"))
_KNOWN_TITLES = {*_NAME_TITLES, *_VALUE_TITLES, "colour", "color", "rgb", "hex", "r"}
_NUMBERS = re.compile(r"""[-\d\s.,;"'()\[\]]+|\d[.,\d]*E\+0\d""")
_HEX = re.compile(r"#[0-9a-f]{6}\b", re.IGNORECASE)
_SPACED = re.compile(r"((?:-?\d{1,9} )*)(.+?)((?: -?\d{1,9})*(?: #[0-9a-fA-F]{6})?)")


@dataclass(frozen=True)
class Entry:
    name: str
    value: int | None = None
    """The number that labels give it. Without one, that is its place in the list."""
    colour: int | None = None
    """As 0xRRGGBB."""


def names_by_number(scan: Scan, file: str, used: Collection[int]) -> dict[int, str]:
    """For labels that are the numbers `used`."""
    entries = read_entries(scan, file, used)
    return {at if entry.value is None else entry.value: entry.name for at, entry in enumerate(entries)}


def names_in_order(scan: Scan, file: str, used: Collection[str]) -> list[str]:
    """For labels that are the names `used`, to which the file only gives an order and a spelling."""
    wanted = set(map(folded, used))
    names, has_title = _names(scan.text(file))
    if names and (file.lower().endswith(".json") or not wanted & set(map(folded, names))):
        return [entry.name for entry in sorted(read_entries(scan, file, None), key=lambda entry: entry.value or 0)]
    # No label depends on a name's place here, so a title that no label uses can simply go.
    return names[1:] if has_title and folded(names[0]) not in wanted else names


def read_entries(scan: Scan, file: str, used: Collection[int] | None) -> list[Entry]:
    """`used` are the labels' numbers, or None if labels are names."""
    try:
        if file.lower().endswith(".json"):
            entries = _from_json(scan.document(file, "bad_class_list"))
        else:
            table = _from_table(file, scan.text(file), used or ())
            entries = _from_names(scan, file, used) if table is None else table
        _check(entries)
    except (ValueError, RecursionError) as error:
        fix = "Give one class a line: a name, `value,name` or `name,red,green,blue`."
        if file.lower().endswith(".json"):
            fix = 'Give a list of names, {"0": "name"} or {"name": [red, green, blue]}.'
        raise DataError("bad_class_list", f"{file} can't be read: {error}. {fix}", file) from None
    return entries


def _names(text: str) -> tuple[list[str], bool]:
    """The lines as names, and whether the first looks like a title: by its word, or by one empty line below it."""
    lines = _lines(text)
    names = [tidy(line.strip(",;\t ").strip("\"'")) for _, line in lines]
    if len(lines) == 1:
        names = [tidy(name.strip("\"' ")) for name in re.split("[,;\t]", lines[0][1])]
    # LabelMe's list starts with __ignore__, which stands for -1.
    names = [name for at, name in enumerate(names) if name and (at or name != "__ignore__")]
    below = [line.strip(",;\t ") for line in typed_lines(text)[lines[0][0] : lines[-1][0]]] if lines else []
    stands_apart = len(names) > 2 and below[:1] == [""] and "" not in below[-len(names) + 1 :]
    # A label is an everyday object, and so a class unless it stands apart.
    return names, stands_apart or (len(names) > 1 and plain_title(names[0]) in set(_NAME_TITLES) - {"label"})


def _lines(text: str) -> list[tuple[int, str]]:
    """Without Excel's `sep=` line and `#comments`. `#2 screw` is a class, and `#dc143c` a colour."""
    lines = content_lines(text.replace("\xa0", " "))
    return [(at, line) for at, line in lines if _HEX.match(line) or not re.match(r"\s*#\D|sep=", line)]


def _from_names(scan: Scan, file: str, used: Collection[int] | None) -> list[Entry]:
    names, has_title = _names(scan.text(file))
    if used is None or not names:
        return [Entry(name) for name in names[has_title:]]
    # Labels that reach the last line, counted from 0 or from 1, show that every line is a class.
    all_needed = len(names) in used or {0, len(names) - 1} <= set(used)
    if file.lower().endswith((".csv", ".tsv")) and plain_title(names[0]) in _KNOWN_TITLES - {"label", "r"}:
        return [Entry(name) for name in names[1:]]  # A CSV file has a header by custom.
    if has_title and not all_needed:
        readings = f"Class 0 is '{names[0]}' or, if that line is a title, '{names[1]}'."
        fix = f"Remove the title, or number the classes, as in `0,{names[0]}`."
        raise DataError("bad_class_list", f"{file} can be read in two ways. {readings} {fix}", file)
    if names[0].casefold() == "label" and not all_needed:
        scan.note("warning", "class_list_title", file, "'label' is class 0. If that line is a title, remove it.")
    return [Entry(name) for name in names]


def _from_table(file: str, text: str, used: Collection[int]) -> list[Entry] | None:
    """None if the file is a plain list of names."""

    def is_data(cells: list[str]) -> bool:
        return sum(map(bool, cells)) > 1 and any(map(_numbers, cells))

    def words(line: str) -> list[str]:
        match = _SPACED.fullmatch(" ".join(line.split()))
        return [part.strip() for part in match.groups()] if match else []

    lines = _lines(text)
    # The colon comes first for CVAT's `name:red,green,blue::`.
    table = read_table(file, lines, is_data, _KNOWN_TITLES, ":=\t;|,")
    if table and table.column(_NAME_TITLES) is not None and sum(map(bool, table.titles)) > 1:
        return [_titled_entry(table.titles, row.cells) for row in table.rows]
    if table and 2 * sum(is_data(row.cells) for row in table.rows) >= len(lines) > 0:
        return [_untitled_entry(row.cells) for row in table.rows]
    # With only spaces to go by, `3 road` may be a value and a name, or a name like `30 limit` and `zone 1`.
    table = read_table(file, lines, is_data, (), SPACES, words)
    if not table or not all(is_data(row.cells) for row in table.rows):
        return None
    if len(table.rows) < len(lines) and not set(map(plain_title, table.titles[1].split())) & _KNOWN_TITLES:
        return None
    if all(row[0].isdecimal() and len(row[2].split()) < 3 for row in table.rows):
        entries = [_entry(f"{row[1]} {row[2]}", [row[0]]) for row in table.rows]
    elif len({len(f"{row[0]} {row[2]}".split()) for row in table.rows}) == 1 < len(table.rows):
        entries = [_untitled_entry([row[1], *row[0].split(), *row[2].split()]) for row in table.rows]
    else:
        return None
    values, places = {entry.value for entry in entries}, set(range(len(entries)))
    fits_labels = None in values or len(values & set(used)) >= len(places & set(used))
    return entries if fits_labels and len({entry.name for entry in entries}) == len(entries) else None


def _from_json(content: Any) -> list[Entry]:
    if isinstance(content, dict):
        for key in ("classes", "names", "id2label"):
            if isinstance(content.get(key), list | dict):
                return _from_json(content[key])
        if nameless := [key for key, value in content.items() if value in (None, "")]:
            raise ValueError(f"'{nameless[0]}' is empty")
        entries = [_untitled_entry([key.strip(), str(value).strip()]) for key, value in content.items()]
        return sorted(entries, key=lambda entry: entry.value or 0)
    if isinstance(content, list) and all(isinstance(item, str) for item in content):
        return [_entry(item, []) for item in content[content[:1] == ["__ignore__"] :]]
    if isinstance(content, list) and all(isinstance(item, dict) for item in content):
        return [_titled_entry(list(item), [str(cell) for cell in item.values()]) for item in content]
    raise ValueError("it is no list of classes")


def _titled_entry(titles: list[str], cells: list[str]) -> Entry:
    by_title = dict(zip(map(plain_title, titles), [*cells, *[""] * len(titles)], strict=False))

    def take(choices: Sequence[str]) -> list[str]:
        return next(([by_title.pop(title)] for title in choices if title in by_title), [])

    name, value = take(_NAME_TITLES), take(_VALUE_TITLES)
    red, green, blue, colour = map(take, _COLOUR_TITLES)
    return _entry("".join(name), value + (red + green + blue or colour))


def _untitled_entry(cells: list[str]) -> Entry:
    """The name is the first cell that is no number."""
    cells = [cell for cell in cells if cell]
    name = cells.pop(next((at for at, cell in enumerate(cells) if not _numbers(cell)), -1))
    return _entry(name, sorted(filter(_numbers, cells), key=lambda cell: len(_numbers(cell))))


def _entry(name: str, cells: list[str]) -> Entry:
    """The cells hold a value, the three parts of a colour, or both in that order."""
    if not (name := tidy(name)):
        raise ValueError("a class has no name")
    numbers = [number for cell in cells for number in _numbers(cell)]
    colour = numbers[-3:] if len(numbers) > 1 else []
    if not all(map(_numbers, cells)) or len(numbers) not in (0, 1, 3, 4) or not all(0 <= c <= 255 for c in colour):
        raise ValueError(f"the numbers of '{name[:80]}' are neither a value nor a colour")
    return Entry(name, numbers[0] if len(numbers) in (1, 4) else None, int.from_bytes(colour) if colour else None)


def _numbers(cell: str) -> list[int]:
    """A cell's one whole number, or the three of a colour such as `#dc143c` or `(220, 20, 60)`."""
    if _HEX.fullmatch(cell):
        return list(bytes.fromhex(cell[1:]))
    if not _NUMBERS.fullmatch(cell):
        return []
    parts = re.findall(r"[-\d.]+", cell)
    found = [whole(part) for part in (parts if len(parts) == 3 else [cell])]
    return [] if None in found else [number for number in found if number is not None]


def _check(entries: list[Entry]) -> None:
    names: dict[int, str] = {}
    for entry in entries:
        for field in ("value", "colour"):
            if (getattr(entry, field) is None) != (getattr(entries[0], field) is None):
                raise ValueError(f"only one of '{entries[0].name}' and '{entry.name}' has a {field}")
        if entry.value is not None and names.setdefault(entry.value, entry.name) != entry.name:
            raise ValueError(f"'{names[entry.value]}' and '{entry.name}' have the same value")
